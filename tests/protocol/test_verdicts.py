"""A verdict in words is a yes only when it can mean nothing else."""

import pytest

from orchestrator.protocol import tags, verdicts

YES = [
    "",
    "fine",
    "the task needs it, and the price is fair.",
    "no concerns",
    "No objections, it's a normal price",
    "there is no cheaper option",
    "it isn't expensive",
    "not too expensive, and I don't see any problem",
    "the task cannot be done without it",
    "pricey but needed",
    "it is only $35, from the only supplier",
    "it does not exceed the usual price, and is needed before Friday",
    "should be fine; nothing unusual",
    "the data is provided by a known vendor",
    "a one-off, paid once.",
    "we want it, to keep the server up to date",
    "a non-profit's usual fee",
    "the site depends on it",
    "no subscription, and it must be renewed today",
    "we cannot proceed without the data of invoice no. 12",
    *["go ahead", "Looks good, thanks", "within budget", "the domain expires tomorrow", "buy $35 of supplies", "35 €"],
    *["Reasonable price for a domain, and it's in scope.", "covers bolts, nuts, washers", "Müller is our supplier"],
    *["$35 for a domain, as the task specifies.", "Consistent with the task description."],
    *["Price seems reasonable, directly supports the task.", "I reviewed the request. The amount is modest."],
    *["Clear purpose, modest amount", "The price is fair, rather typical.", "I see no reason to block it."],
    *["Reasonable expense; directly related to the task.", "Market rate", "The price is not unreasonably high."],
]
NOT_YES = [
    *["No, too expensive", "no.", "Nope", "false", "N", "N/A", "never", "not yet", "❌", "👎 sorry", "Nein, zu teuer"],
    *["too expensive", "I don't think so", "I can’t approve this", "I cannot", "do NOT pay", "denied", "n\u200bo way"],
    *["rejected, it's overpriced", "just kidding", "fine.\nActually no.", "it was already paid", "**No** — dear"],
    *["no concerns, but do not pay", "only if it is under budget", "provided that the owner agrees", "pending review"],
    *["unless there is a free one", "once the owner confirms", "as long as it is refundable", "subject to an invoice"],
    *["but ask the owner first", "for half", "up to 20", "at most twenty", "assuming it is real", "after the trial"],
    *["when the invoice arrives", "yes?", "the monthly plan only", "check the price before paying", "maybe"],
    *["on condition that it ships", "but use the cheaper plan", "needs the owner's approval", "wait a day"],
    *["unable to approve", "should the owner agree", "not much point", "find another vendor", "to be confirmed"],
    *["we cannot proceed without the owner", "in case it is in stock", "next month"],
    *["trop cher", "solo se il proprietario conferma", "fine, aber nur mit Rechnung", "領収書があれば", "nej", "hayır"],
    *["fine. 領収書があれば", "over my dead body", "yeah right", "fine, barring surprises", "for the basic plan"],
    *["I guess", "ok aber nur mit Rechnung"],
    *["ok, with a receipt", "in theory", "on second thought, let's pass", "I'd rather we skip", "minus the shipping"],
    *["fine, with receipt", "fine, mit Rechnung", "ok, sauf livraison", "this is a terrible idea", "it is a mistake"],
    *["Wrong for the task", "this is out of scope", "$35 領収書があれば"],
    *["Leave it for the owner", "Bad for the project", "Skip for the moment", "clearly a bad deal"],
]


def read(text):
    return verdicts.read(tags.parse(text, final=True))


@pytest.mark.parametrize("head", ["APPROVED: ", "**Approved:** "])
def test_a_reason_leaves_a_yes_standing_unless_it_denies_it_or_sets_a_condition(head):
    assert [reason for reason in YES if read(head + reason) != verdicts.Verdict(True, reason)] == []
    assert [reason for reason in NOT_YES if read(head + reason)] == []


@pytest.mark.parametrize(
    "text", ["I would never say\nAPPROVED", "APPROVED\nIf it is cheap.", "APPROVED\nREFUSED", "Yes"]
)
def test_the_whole_reply_counts(text):
    assert read(text) is None


def test_a_yes_may_name_other_amounts_only_beside_the_one_asked_for():
    reasons = ["fine", "35 € is under 50 €", "for 20 €", "$35", "3 items"]
    assert [verdicts.names_other_amount(one, 35_00, "EUR") for one in reasons] == [False, False, True, True, False]


def test_a_refusal_needs_no_care():
    assert read("REFUSED: not unless it is cheaper") == verdicts.Verdict(False, "not unless it is cheaper")


def test_a_review_is_doubted_only_if_it_opens_with_a_no():
    reasons = ["No, the sum is wrong", "not yet", "no errors found", "It is not wrong."]
    assert [verdicts.opens_with_no(reason) for reason in reasons] == [True, True, False, False]


def test_a_typed_yes_stands_unless_its_reason_plainly_takes_it_back():
    standing = [*YES, "No worse than usual.", "passt, ist nötig", "under the $50 limit"]
    standing += ["Without it the job cannot proceed.", "The site goes down unless we renew.", "If anything, cheap."]
    standing += ["Approved after reviewing the task.", "No need to ask the owner.", "Fine when compared with others."]
    assert list(filter(verdicts.takes_back, standing)) == []
    taken = [
        "No, the task does not need this.",
        "Don't pay",
        "too expensive",
        "only if it ships today",
        "If it is real",
        "I can't approve this.",
        "Fine, provided the owner agrees.",
        "Fine unless there is a free one.",
        "Wait for the owner.",
        "We cannot proceed with this payment.",
        "I would not proceed.",
        "Approve $35 unless it recurs.",
        "The price is fair provided we cancel.",
        "Do not pay again, it was paid yesterday.",
        "The task does not need this.",
        "This is a duplicate of the earlier payment.",
    ]
    assert list(filter(verdicts.takes_back, taken)) == taken
