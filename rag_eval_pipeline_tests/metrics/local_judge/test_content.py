import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_eval_pipeline.metrics.local_judge.content import content_of
from rag_eval_pipeline.metrics.local_judge.faithfulness import claims_of
from rag_eval_pipeline.metrics.local_judge.question import Question
from rag_eval_pipeline.metrics.local_judge.statements import statements_of, yes_or_no

QUICK = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("27", "Twenty-seven"),
        ("1,200", "one thousand two hundred"),
        ("205", "two hundred and five"),
        ("2.5 million", "2,500,000"),
        ("2.5", "two point five"),
        ("1984", "nineteen eighty-four"),
        ("30 seconds", "a thirty second"),
        ("2 weeks", "14 days"),
        ("12 months", "one year"),
        ("1 TB", "1024GB"),
        ("€8", "eight euros"),
        ("40%", "forty per cent"),
        ("2027-06-21", "the twenty-first of June, 2027"),
        ("Sept. 3rd", "3 September"),
        ("1985–93", "1985 to 1993"),
        ("7 a.m.", "7:00 AM"),
        ("Zürich", "zurich"),
        ("the U.S.", "US"),
    ],
)
def test_spellings_of_one_thing_match(one, other):
    assert content_of(one).share_in(content_of(other)) == 1
    assert content_of(other).share_in(content_of(one)) == 1


@pytest.mark.parametrize(
    ("wanted", "text"),
    [
        ("30 days", "30 weeks"),
        ("30 days", "300 days"),
        ("€8", "$8"),
        ("5 GB", "5 MB"),
        ("-5", "5"),
        ("99.9%", "99.99%"),
        ("6.5.1", "6.5.2"),
        ("3 May", "5 March"),
        ("1996", "the 1990s"),
        ("1 month", "€8 a month"),
        ("120 hours", "5 per day"),
        ("vitamin A", "vitamin C"),
        ("C++", "C#"),
        ("SSL_CERT_FILE", "SSL_CERT_DIR"),
        ("--dry-run", "a dry run"),
        ("config.yaml", "config.json or yaml"),
    ],
)
def test_different_things_do_not_match(wanted, text):
    assert content_of(wanted).share_in(content_of(text)) < 1


@pytest.mark.parametrize(
    ("language", "text", "english"),
    [
        ("de", "1.577,5 Millionen Euro", "€1,577.5 million"),
        ("de", "3 Mrd.", "3,000,000,000"),
        ("de", "zweiundzwanzig Tagen", "22 days"),
        ("de", "24.05.1830", "May 24, 1830"),
        ("de", "2.5", "2.5"),
        ("fr", "1\u202f500,25", "1,500.25"),
        ("fr", "douze pour cent", "12%"),
        ("es", "2 mil millones", "2 billion"),
        ("hi", "५ लाख", "500,000"),
        ("hi", "1,00,000", "100,000"),
        ("zh", "3.5万", "35,000"),
        ("zh", "三十天", "30 days"),
        ("ja", "2020年", "2020"),
    ],
)
def test_each_language_writes_figures_its_own_way(language, text, english):
    assert set(content_of(text, language).figures) == set(content_of(english).figures) != set()


@QUICK
@given(st.lists(st.decimals(-2000, 2000, places=1), min_size=2, max_size=8), st.data())
def test_the_search_by_size_finds_what_comparing_every_figure_finds(values, data):
    units = st.sampled_from(["", "%", " days", " weeks", " million", " euros", "0s"])
    wanted, *others = (content_of(f"{value.normalize():f}{data.draw(units)}") for value in values)
    text = wanted.having(figure for other in others for figure in other.figures)
    for figure in wanted.figures:
        assert (figure in text) == any(map(figure.agrees, text.figures))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Yes, it does.", True),
        ("**No**, it does not.", False),
        ("The answer is no.", False),
        ("TRUE", True),
        ("No one knows.", None),
        ("True Detective", None),
        ("Nobody", None),
    ],
)
def test_only_an_opening_yes_or_no_counts(text, expected):
    assert yes_or_no(text)[0] is expected


def test_a_refusal_is_dropped_and_what_follows_it_is_kept():
    answer = "I'm sorry, but I don't know. I am not sure, but it is Paris. Is that so?"
    assert [statement.text for statement in statements_of(answer)] == ["it is Paris."]


PIECES = st.sampled_from(
    [
        *"ab,.;-:?$€%\n5²٣中",
        "one",
        "a",
        "hundred",
        "and",
        "point",
        "per",
        "of",
        "May",
        "no",
        "9" * 400,
    ]
)


@QUICK
@given(st.lists(PIECES, max_size=12), st.sampled_from(["", " "]))
def test_any_text_holds_itself_and_its_claims_are_its_own_sentences(pieces, gap):
    text = gap.join(pieces)
    assert not content_of(text).without(content_of(text))
    for claim in claims_of(Question(text), text, [text]):
        assert claim.sentence in text
        assert not claim.novel
