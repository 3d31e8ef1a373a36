"""Getting in to the board, over HTTP."""

from tests.support import board


def test_a_link_shows_a_form_as_often_as_it_is_fetched_and_signs_in_once(crew):
    crew.serve()
    first, second = board.stranger(crew), board.stranger(crew)
    assert first.get("/board/").status_code == 401
    link = board.link(crew)
    form = {"code": link.rpartition("=")[2]}
    for preview in (second.head(link), second.get(link), first.get(link)):
        assert preview.status_code == 200 and not preview.cookies
    assert first.post("/board/sign-in", data=form, follow_redirects=True).status_code == 200
    assert second.post("/board/sign-in", data=form).status_code == 401
    assert [one.get("/board/").status_code for one in (first, second)] == [200, 401]
    assert board.sign_in(crew).post("/board/sign-out").status_code == 200
