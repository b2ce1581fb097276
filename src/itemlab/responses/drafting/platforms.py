"""The layouts that testing platforms export. Patterns are regular expressions, matched whole and in any letter case."""

from dataclasses import dataclass

# A column of a question: so many to the right of its block's first, or a heading with * for the question's number.
Part = int | str | None


@dataclass(frozen=True, slots=True)
class Skip:
    """Rows that are not examinees: those with a value in the first column of this heading, or `offset` from it."""

    heading: str
    values: tuple[str, ...]
    what: str
    offset: int = 0
    at_end: bool = False  # the rule holds only if it finds nothing but the last two rows
    first_row: bool = False  # the first row goes too if it has words there and no digit, as a heading does


@dataclass(frozen=True, slots=True)
class Platform:
    """One export.

    `block` matches the headings with which each question begins, on a line each. Its groups may give the question's
    number `n`, its `stem`, its `max` score, and the `testlet` that it is a part of.
    """

    name: str
    block: str
    signs: tuple[str, ...] = ()  # other headings that the export always has
    answer: Part = None
    marks: Part = None
    key: Part = None
    possible: Part = None
    stem: Part = None
    stem_end: str | None = None  # where the options begin in a stem's cell
    stems_in_first_row: bool = False
    stems_are_html: bool = False
    question_tag: str | None = None  # in the row under the stems, if there is one, this tells the questions
    total: str | None = None  # its heading, with any `max` to which the total is scaled
    form: str | None = None
    attempts: bool = False  # whether a person may have several rows
    attempt_order: str | None = None
    skip: tuple[Skip, ...] = ()
    unanswered: tuple[str, ...] = ()
    advice: str | None = None  # for an export that cannot be used


# What the platforms write in place of a mark that is still to be given.
UNMARKED = r"(?:requires|needs) grading|not yet graded|in progress|-- / .*"
_NUMBER = r"\d+(?:[.,]\d+)?"
# Moodle translates its headings, so its rows are told by the column Grade/10.00 and the duration before it.
_MOODLE_TOTAL = rf"[^\d/]+/ ?(?P<max>{_NUMBER})"
_MOODLE_SKIP = (
    Skip(_MOODLE_TOTAL, ("-",), "unfinished attempts"),
    Skip(_MOODLE_TOTAL, ("",), "averages", offset=-1, at_end=True),
)
_QUALTRICS_OTHERS = (
    r"(?:Start|End|Recorded)Date|Status|IPAddress|Progress|Duration.*|Finished|ResponseId|Recipient\w+|External\w+"
    r"|Location\w+|DistributionChannel|UserLanguage|SC\d+|Q_\w+|.*_(?:TEXT|DO|DO_.*|\w+ Click|Page Submit|Click Count)"
)

PLATFORMS = (
    Platform(
        "Moodle's grades report",
        block=rf"[^\W\d]{{1,2}}\.? ?(?P<n>\d+(?:\.\d+)*[a-z]?) ?/ ?(?P<max>{_NUMBER})",
        signs=(_MOODLE_TOTAL,),
        marks=0, answer="Response *", key="Right answer *", stem="Question *", stem_end=r"\s: ",
        total=_MOODLE_TOTAL, attempts=True, attempt_order="Started(?: on)?", skip=_MOODLE_SKIP, unanswered=("-",),
    ),
    Platform(
        "Moodle's responses report",
        block=r"Response (?P<n>\d+)",
        signs=(_MOODLE_TOTAL,),
        answer=0, key="Right answer *", stem="Question *", stem_end=r"\s: ",
        total=_MOODLE_TOTAL, attempts=True, attempt_order="Started(?: on)?", skip=_MOODLE_SKIP, unanswered=("-",),
    ),
    Platform(
        "Canvas's student analysis of a classic quiz",
        block=rf"\d+:(?P<stem>.*)\n(?:(?P<max>{_NUMBER})|[^:]*)",
        signs=(_NUMBER,),
        answer=0, marks=1, total="score", attempts=True, attempt_order="attempt|submitted",
    ),
    Platform(
        "Canvas's student analysis of a new quiz",
        block=r"Item ?ID\nItem ?Type\n(?P<stem>.*)\nEarned ?Points",
        answer=2, marks=3, total="Overall ?Score", attempts=True, attempt_order="Attempt",
    ),
    Platform(
        "Blackboard's test results by user",
        block=r"Auto Score (?P<n>\d+)",
        answer="Answer *", marks="Manual Score *|Auto Score *", possible="Possible Points *", stem="Question *",
        stems_are_html=True, attempts=True, unanswered=("<Unanswered>",),
    ),
    Platform(
        "Blackboard's test results by question and user",
        block="Auto Score",
        signs=("Question ID", "Possible Points"),
        advice="Download the results again with the format By User.",
    ),
    Platform(
        "a Google Forms quiz",
        block=r"(?P<stem>.*)\n(?P=stem)(?: |(?<!.))\[[^\]]+\]",  # a question that is a picture may have no title
        answer=0, marks=1, total="Total score", attempts=True, attempt_order="Timestamp",
    ),
    Platform(
        "a Google Forms sheet of responses",
        block=r"(?!(?:Timestamp|Score)$)(?P<n>(?P<stem>.+))",
        signs=("Timestamp", "Score"),
        answer=0, attempts=True, attempt_order="Timestamp",
    ),
    Platform(
        "a Qualtrics export",
        block=rf"(?!(?:{_QUALTRICS_OTHERS})$)(?P<n>.+)",
        signs=("StartDate", "ResponseId"),
        answer=0, stems_in_first_row=True, question_tag=r'\{"ImportId":"QID(?!\d+_TEXT_).*',
        unanswered=("-99",),
        skip=(
            Skip("StartDate", ('{"ImportId"*',), "further headers", first_row=True),
            Skip("Status", ("Survey Preview", "Survey Test", "Spam", "1", "2", "8"), "previews, tests and spam"),
            Skip("DistributionChannel", ("preview", "test"), "previews and tests"),
            Skip("Finished", ("False", "0"), "unfinished attempts"),
        ),
    ),
    Platform(
        "Gradescope's grades",
        block=rf"(?P<n>(?P<testlet>\d+)(?:\.\d+)+|\d+)(?:: ?(?P<stem>.*))? \((?P<max>{_NUMBER}) pts?\)",
        marks=0, total="Total Score", skip=(Skip("Status", ("Missing",), "students who handed nothing in"),),
    ),
    Platform(
        "Gradescope's bubble sheet responses",
        block=r"Question (?P<n>\d+) Student Response\(s\)",
        answer=0, marks="Question * Score", key="Question * Correct Response", possible="Question * Weight",
        total="Total Score", form="Version", skip=(Skip("Status", ("Missing",), "students who handed nothing in"),),
    ),
    Platform(
        "ZipGrade's full format",
        block=r"Stu(?P<n>\d+)\n(?:Pri)?Key\d+",
        answer=0, key=1, marks="Points*", total="Earned ?P(?:oin)?ts", form="Key(?: ?Version)?",
    ),
    Platform(
        "ZipGrade's full format",
        block=r"#(?P<n>\d+) Student Response",
        answer=0, key="#* Primary Answer", marks="#* Points Earned", possible="#* Points Possible",
        total="Earned Points", form="Key Version",
    ),
)  # fmt: skip
