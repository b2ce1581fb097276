"""From a response file and an item map to scored `Responses`.

options.py      the reading options, such as --not-reached-as, declared once for every command
read.py         `read_responses`: the steps of reading, in order. Start here
joining.py      its last step, which adds the parts of an item together
responses.py    `Responses`, the result; its scores and sampling weights are in cells.py
init.py         the command `init`, which drafts an item map; drafting/ holds its guesses, and the known platforms
item_map.py     the item map as a value. item_map_reading.py reads it, item_map_rules.py checks its scoring rules,
                testlet_patterns.py finds testlets in names, and skills.py reads its skills and levels
map_sheet.py    the item map as cells to edit, with the cell of each mistake
preview.py      a response file before it is scored: its first rows, and the counts of each item's answers
content.py      the stems and options' texts in the item map
decisions.py    decisions to rekey, credit or exclude an item, and the item map as they amend it
persons.py      ids, years, the persons file, and the columns that describe persons, such as groups
key_file.py     a file with nothing but keys
records.py      other input tables, such as ratings, whose columns are found by name
layouts/        wide, long and string files, as answers that are not yet scored; stated.py obeys the layout options
scoring/        keys, recodings, parts, the rules for blanks and codes, and the one scorer
mark_units.py   the unit in which each item's marks are counted
forms/          which items each person was presented with
checks.py       refusals of answers, codes and rows that the scoring rules cannot be meant for
streaming/      reading and scoring in batches under a saved calibration, for `score`
winsteps/       Winsteps control files
"""
