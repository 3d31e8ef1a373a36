"""Getting in to the board, and what every page may rely on.

A route that takes `visitor: SignedIn` runs only with a session. `visitor.sender` is who asks, with an owner's or a
member's rank; the owner operations check it. Put `Depends(signed_in)` on each router too, so that no route forgets.
`gate(request)` has the `settings` and the `store`.

**The session** is an HttpOnly cookie, inside Telegram Web's frame too, where it is partitioned. So links, forms,
images, `fetch` and `EventSource` carry it by themselves, as long as they stay in the same window: give a link to the
board no `target`.

**The cross-site token** is `visitor.csrf`. Every POST must carry it, and no GET may change anything:

- a form, as `<input type="hidden" name="csrf" value="{{ visitor.csrf }}">`
- a script, in that field of the form that it posts, or in the header `X-CSRF-Token`

A POST to `/board/sign-out` ends this session, and one to `/board/sign-out-everywhere` ends all (owners only).

**The content policy** allows scripts, styles, images and connections from files under this origin only: no inline
`<script>`, `<style>`, `style=` or `on…=`. A response that sets its own policy, as a download should, keeps it.

With no session the answer is 401 with a page that says how to get in; a script that sees a 401 should reload. These
pages link `/board/static/board.css`, which must be served without a session, and put all in `<main class="door">`.
In tests, `tests/support/board.py` signs in.
"""

from orchestrator.board.access.door import guarded
from orchestrator.board.access.visitors import Gate, SignedIn, gate, signed_in

__all__ = ["Gate", "SignedIn", "gate", "guarded", "signed_in"]
