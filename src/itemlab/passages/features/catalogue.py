"""The features that itemlab knows by name: their blocks, their meaning, and the values that coders may give them."""

from dataclasses import dataclass

COMPUTED = {
    "linguistic": {
        "word_tokens": "words",
        "word_types": "distinct words",
        "diversity": "distinct words / words",
        "average_characters": "letters / words",
        "sentences": "sentences, listed conditions and lead-ins",
        "average_sentence_length": "words / sentences",
        "negative_words": "% of words that negate",
        "content_words": "% of words that are verbs, nouns, names, adjectives or adverbs",
        "modifier_density": "adjectives / words",
        "predicate_density": "verbs other than modals / words",
        "main_verb_density": "verbs other than modals, be, do and have / words",
        "if_clauses": "% of sentences with the word 'if'",
        "popularity": "mean count of a content word's stem in the corpus",
        "log_popularity": "mean of ln(1 + count) over the same stems",
    },
    "readability": {
        "flesch_reading_ease": "from the lengths of words and sentences; higher is easier",
        "flesch_kincaid_grade": "the US school grade that can read it, from the lengths of words and sentences",
        "gunning_fog": "years of schooling needed, from the length of sentences and the share of long words",
        "smog": "years of schooling needed, from the words of three or more syllables",
        "coleman_liau": "the US school grade, from letters and sentences per 100 words",
        "automated_readability": "the US school grade, from letters per word and words per sentence",
        "lix": "sentence length plus the percentage of words over six letters; higher is harder",
    },
}
THEMES = (
    "Business",
    "Education",
    "Recreation",
    "Media",
    "Animals",
    "Transport",
    "Nature",
    "Personal relationships/family",
    "Health",
)


@dataclass(frozen=True, slots=True)
class CodedFeature:
    """A feature that coders judge. Without a list of allowed `values`, it is a count if `numeric`, or else any text."""

    name: str
    block: str
    meaning: str
    values: tuple[str, ...] = ()
    numeric: bool = False


CODED_FEATURES = (
    CodedFeature("n_features", "structure", "Entity variables plus position variables", ("2", "3", "4"), numeric=True),
    CodedFeature(
        "stimulus_type",
        "structure",
        "Several entities to one position, one entity to several positions, or positions nested in higher positions. "
        "Blank if there are only two variables",
        ("several_to_one", "one_to_several", "nested"),
    ),
    CodedFeature("n_entities", "structure", "Entities, over all entity variables", numeric=True),
    CodedFeature("n_positions", "structure", "Positions, over all position variables", numeric=True),
    CodedFeature("entity_cardinality", "structure", "May an entity be placed more than once?", ("one", "multiple")),
    CodedFeature("position_cardinality", "structure", "May a position hold more than one entity?", ("one", "multiple")),
    CodedFeature(
        "entities_vs_positions",
        "structure",
        "The number of entities against that of positions. Worked out if left blank",
        ("smaller", "equal", "larger"),
    ),
    CodedFeature("ordered_positions", "structure", "Do the positions have an order?", ("yes", "no", "partially")),
    CodedFeature("theme", "theme", "What the passage is about", THEMES),
)
BLOCK_OF = {name: block for block, names in COMPUTED.items() for name in names}
BLOCK_OF |= {code.name: code.block for code in CODED_FEATURES}
MEANINGS = COMPUTED["linguistic"] | COMPUTED["readability"] | {code.name: code.meaning for code in CODED_FEATURES}
