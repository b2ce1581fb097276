"""Reports: one value for what a result shows, the rules on who may see it, and its writers.

result        `Result`, the base of every command's result; `provenance` has what every summary holds
document      `Report` and its parts as plain values, and their copy without keys
layout        the functions that build a report; `tabulation` and `subtotals` make its tables, `formats` its numbers
common_parts  sections and sentences that several subjects share
glossary      the terms of glossary.toml, each explained where a page first uses it
next_steps    what to do next, chosen by the codes of the findings
feature_names the names and units of passages' features
charts        charts that several subjects share; `wright_map` is the Wright map
labels        long names, shortened so that they still differ
links         where a finding leads on its page
small_groups  the rule that no figure describes fewer than ten persons; `differencing` applies it to overlapping groups
html_page     the page, with page.css and page.js
item_cards    (.js and .css) the item review, which draws the cards of `document.ItemCards`
word          the Word document; `word_markup` has its text and tables, and `word_figures` draws its charts
workbook      Excel workbooks
folder        a result's folder, and the report.json in it
export        the `export` command, which `options` declares
"""
