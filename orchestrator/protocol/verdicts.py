"""Reads a verdict on spending that an agent gave in words. It is a yes only when it can mean nothing else."""

import re
import unicodedata
from dataclasses import dataclass

from orchestrator.protocol.amounts import FIGURE, read_amount
from orchestrator.protocol.patterns import pattern
from orchestrator.protocol.tags import Kind, Parsed

# Negatives that speak for a payment. They are taken out first, and any that is left is a doubt.
IN_FAVOUR = pattern(
    r"\b(?:no|not (?:see|have|find) any|without|nothing) (?:(?:real|major|obvious|further|other|hidden|extra) )?"
    r"(?:concern|objection|issue|problem|red flag|risk|doubt|duplicate|fee|cheaper|free|better|other|alternative"
    r"|way around|suspicious|unusual|wrong|odd|reason (?:to (?:refuse|deny|reject|block|object|doubt|wait)|not to))s?\b"
    r"|\bno (?:strings|subscription|commitment|contract|lock-in|recurring|downside|harm|catch|extras?)\b"
    r"|\bno-brainer\b|\b(?:not see )?why not\b|\beven if\b|\bnot delay\b|(?<=\w )no\. ?(?=\d)"
    r"|\bnot (?:available|possible) (?:for free|free|elsewhere|cheaper|otherwise)\b"
    r"|\b(?:not|nor) (?:(?:at all|too|that|very|overly|unreasonably|an?|seem|look) )*"
    r"(?:expensive|excessive|unreasonable|overpriced|dear"
    r"|much(?! \w)|high|large|risky|duplicate|problem|concern|bad|unusual|suspicious|exceed(?:ing)?|optional|free)\b"
    r"|\bnot (?:be )?(?:done|finish|finished|complete|completed|work|run|proceed|continue|go on|do)\b"
    r"(?: \w+){0,3} (?:without (?!\w+ owner|approval|confirm|ask|check)|otherwise\b)"
)
NO = (
    r"no|nope|nah|nay|not|never|none|false|negative|n/a|null|nein|nicht|non|não|nee|nie|нет|не|refus\w*|den(?:y|ied|ial)"
    r"|reject\w*|declin\w*|disapprov\w*|unapprov\w*|veto\w*"
)
DENIAL = pattern(
    rf"\b(?!non-)(?:{NO}|nothing|neither|hardly|withh[eo]ld\w*|withdr[ae]w\w*|retract\w*"
    r"|revok\w*|cancel(?:led)?(?: it| th\w+|$)"
    r"|abort|stop(?![ -]\w)|skip (?:it|th\w+)|scratch that|kidding|disagree\w*|oppos\w*|against(?! the| a)"
    r"|unable|impossible|insufficient|outrageous|ridiculous|exorbitant|rip-?off|bad idea|pointless|useless|irrelevant"
    r"|(?:find|choose|pick|use) (?:another|a cheaper|a different|something)|shop around|think again|reconsider"
    r"|too \w+|overpriced|over (?:the )?budget|excessive|exceeds|unnecessary|unneeded|unjustified|unreasonable|unfair"
    r"|wrong|terrible|mistake|fake|unrelated|out of scope|outside (?:the )?(?:scope|task)"
    r"|unacceptable|wast\w+|scam|fraud\w*|suspicious|duplicate|already (?:been )?(?:paid|bought))\b"
    r"|[❌✗✘✖❎🚫⛔👎🛑☐]|[不否]|いいえ|\[ ?\]|~~"
)
CHECKS = r"ask|check|confirm|verify|ensure|make sure|get|use|keep|pay|buy|try|negotiate|reduce|lower|cap|limit|let|only"
CONDITION = pattern(
    r"\b(?:if|iff|unless|until|till|provid(?:ed|ing)(?! by| for| in)|assuming|presuming|supposing|pending|awaiting"
    r"|condition\w*|contingent|depend(?:s|ing|ent) (?:up)?on (?!it\b|this\b)|subject to|(?:as|so) long as|as soon as"
    r"|except|barring|minus|excluding|in theory|second thoughts?|caveats?|proviso|instead|rather than"
    r"|(?:'d|would) rather"
    r"|up to(?! date)|at most|max(?:imum)?(?! plan)|capped|half|in part|partial\w*"
    r"|partly|in principle|provisional\w*|tentative\w*|maybe|perhaps|unsure|unclear|uncertain|undecided|tbd|doubt\w*"
    r"|wait|hold (?:off|on)|on hold|defer\w*|postpon\w*|escalat\w*|make sure|you (?:must|should)"
    r"|(?:once|when|after|upon) (?:you|we|i|they|he|she|it|its|the|an?|\w+ (?:has|have|is|are|\w+s)\b|confirm\w*"
    r"|receipt|approval|delivery|verif\w*)|before (?:you|pay\w*|buy\w*|proceed\w*|order\w*|sending)"
    r"|only (?:when|after|once|for|with|on|upon|from|via|the|one|part)"
    rf"|(?:but|however|though|just|please),? (?:please |first |do )?(?:{CHECKS})"
    r"|(?:ask|(?:check|confirm) with|up to) (?:the )?owner|owner(?:'s)? (?:must|should|has to|to|decides?|approval"
    r"|confirmation|sign-?off|ok)|(?:needs?|requires?) (?:\w+ )?(?:approval|confirmation|sign-?off|review)"
    r"|in (?:the event|case)|on the understanding|should (?:the|you|it|they)|while \w+ lasts?|with reservations?"
    r"|(?:to|must|should) be (?:\w+ )?(?:confirmed|checked|verified|approved|refundable|under|below|less|cheaper)"
    r"|requires? an? (?:receipt|invoice|quote)|owner (?:signs|agrees|confirms|approves|says|consents)"
    r"|wenn|falls|sofern|aber|nur|si|mais|pero|maar|если)\b|\b(?:first|only|later)\W*(?:[.;!\n]|$)|\?"
)
OPENS_WITH_NO = pattern(rf"\W*(?:(?:{NO})[ *_]*(?:[,.;:!(\n–—]|- |$)|not (?:yet|approved)\b)|[ *_]*[❌🚫⛔👎]")
BARE_NO = pattern(r"\W*(?:n|f|0|off|pass|tomorrow|next \w+)[ *_]*(?:[,;:(\n–—]|\.(?!\d)|- |$)")
# No list of doubts is complete, so a clause must also be known for what it is: praise, or a statement in English.
PRAISE = (
    r"fine|ok|okay|yes|yep|sure|good|great|fair\w*|reasonabl[ey]|sensible|acceptable|affordable|cheap\w*|inexpensive"
    r"|small|modest|low|worth\w*|value|need\w*|necessary|required?|requires|essential|useful|helps?|justified|legit\w*"
    r"|appropriate|normal|usual|typical|standard|routine|expected|correct|valid|sound|safe|known|trusted|reputable"
    r"|within|in (?:line|scope|budget)|under (?:the )?(?:budget|limit)|fits?|match\w*|covers?|makes sense|checks out"
    r"|(?:looks|seems|sounds) right|agreed?|approved?|go(?: ahead| for it)?|do it|proceed|lgtm|thanks?|one-(?:off|time)"
    r"|requested|asked|buy|pay|purchase|renewal|supports?|serves?|relevant|(?:related|tied) to|consistent|align(?:s|ed)"
    r"|proportionate|lines? up|clear|market (?:rate|price)|i (?:reviewed|checked|verified|compared)"
)
UNDERSTOOD = pattern(
    rf"\b(?:{PRAISE}|is|are|have|does|it's)\b|\d for (?:the|this|an?|our)\b"
    r"|^\W*(?:(?:and|as|since|because|so|which|from) )?(?:the|it|its|this|that|these|we|they|our)\b"
    r"|^\W*to (?:keep|get|finish|complete|renew|run|do)\b"
)
CLAUSE_END = pattern(r"[,;:.!](?:\s|$)|[\n()–—，。、]| - ")
SHORTEST_CLAUSE = 3  # words; after the first clause, fewer are a name or an item in a list
LIMITING = ("with", "without", "for", "mit", "ohne", "avec", "sans", "sauf", "con", "sin")  # but not after one of these
# What takes back a typed yes. The tool has said what "approve" means, so a mere "not" or "if" does not.
TAKES_BACK = pattern(
    r"\b(?:(?:do|should|must|can?|wo|will|would) ?not (?:be )?(?:pay|paid|buy|bought|spend|approved?)"
    r"|(?:do|should|must|i would|i will) not proceed|not proceed with|unless(?! we\b)"
    r"|not (?:approved|justified)|does not need (?:it|this)|is a duplicate"
    r"|(?:i|we) (?:refuse|reject|deny|decline)|too (?:expensive|costly|dear|much|high)|overpriced"
    r"|(?:only|but|approved?|ok|fine|good),? (?:if|unless|once|when(?! compared)|after(?! \w+ing\b| review)|up to"
    r"|pending|assuming)|provided (?:that|the|it|you|we)|on condition|(?:as|so) long as|subject to(?! vat| tax)"
    r"|(?:if|unless|until|once|wait for|(?<!no need to )ask) the owner|hold off)\b"
    r"|\d,? (?:instead of|rather than|not) \W?\d"
    r"|^\W*(?:if(?! anything)|unless|provided|pending|assuming)\b"
)


@dataclass(frozen=True)
class Verdict:
    yes: bool
    reason: str


def read(parsed: Parsed) -> Verdict | None:
    """The verdict in a reply. None if it has none or both, or if its yes is denied, hedged or not understood."""
    given = [tag for tag in parsed.tags if tag.kind in (Kind.APPROVED, Kind.REFUSED)]
    if len({tag.kind for tag in given}) != 1:
        return None
    yes = given[0].kind is Kind.APPROVED
    if yes and _is_doubtful(parsed):
        return None
    return Verdict(yes, given[0].text or parsed.prose)


def takes_back(reason: str) -> bool:
    """Whether the reason that came with a typed yes plainly says no, or sets a condition."""
    rest = IN_FAVOUR.sub("fine", _plain(reason))
    return bool(OPENS_WITH_NO.match(rest) or TAKES_BACK.search(rest))


def names_other_amount(reason: str, cents: int | None, currency: str) -> bool:
    """Whether a yes names amounts, and the one that was asked for is not among them."""
    readings = (read_amount(figure[0], currency) for figure in FIGURE.finditer(reason))
    named = {(one.cents, one.currency) for one in readings if one}
    return bool(named) and (cents, currency) not in named


def opens_with_no(reason: str) -> bool:
    """Whether the words after APPROVED answer it like a question, as in "Approved: No, the sum is wrong"."""
    return OPENS_WITH_NO.match(_plain(reason)) is not None


def _is_doubtful(parsed: Parsed) -> bool:
    if any(map(_casts_doubt, (parsed.prose, *(tag.text for tag in parsed.tags)))):
        return True
    reasons = [tag.text for tag in parsed.tags if tag.kind is Kind.APPROVED]
    return not _is_understood("\n".join((*reasons, parsed.prose)))


def _casts_doubt(words: str) -> bool:
    rest = IN_FAVOUR.sub("fine", _plain(words))
    return bool(DENIAL.search(rest) or CONDITION.search(rest) or BARE_NO.match(rest))


def _is_understood(words: str) -> bool:
    rest = re.sub(r"@[\w-]+", "", IN_FAVOUR.sub("fine", _plain(words)))
    rest = FIGURE.sub(lambda figure: "0" if figure["before"] or figure["after"] else figure[0], rest)
    clauses = [(one, found) for one in CLAUSE_END.split(rest) if (found := re.findall(r"[^\W\d_]+", one))]
    for at, (clause, found) in enumerate(clauses):
        is_aside = at > 0 and len(found) < SHORTEST_CLAUSE and "".join(found).isascii() and found[0] not in LIMITING
        if not (is_aside or UNDERSTOOD.search(clause)):
            return False
    return True


def _plain(words: str) -> str:
    """In lower case, without markup or invisible characters, and with every "n't" spelt out."""
    shown = "".join(char for char in unicodedata.normalize("NFKC", words) if unicodedata.category(char) != "Cf")
    text = re.sub(r"[^\S\n]+", " ", re.sub(r"[*_`]", "", shown.casefold().replace("’", "'")))
    return re.sub(r"n't\b|(?<=\bcan)not\b|(?<=\bdo)nt\b|(?<=\b[cw][ao]n)t\b(?<!want)", " not", text)
