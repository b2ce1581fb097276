"""A programme's year in one command: `run` does what an itemlab.toml says, test by test.

options           the options of `run` and `demo`
project           itemlab.toml, read and checked; `settings` holds its values to the commands' declarations
editing           changes to that file, which keep its comments
steps             the fixed sequence for one test
doubts            what holds a test's scores back; `decisions` has what the file records about it
platform_totals   an export's own totals, beside the raw scores
folders           the run's folder: what a rerun replaces, and where next year finds its bank
last_run          what that folder says of one test, and whether it is still current
earlier_cohort    the results that the bank last gave, and the change since
command           `run`, whose page is in `overview`
technical_report  one report on all the tests, made from their folders
simulation        a simulated programme, which `demo` writes as a project
"""
