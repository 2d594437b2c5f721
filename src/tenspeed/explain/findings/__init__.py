"""What to fix first. docs/reference/findings.md describes each rule.

A finding is made in four steps:

1. `sites` folds the ops in scope into a short list, with their times kept apart. `setup` has
   taken out those that run only once.
2. A rule (`tuning`, `placement`, `sequences`, `waste`) yields a `Cause`: a place, what is wrong
   there, and a change. It sees no times. Only those in `measured` and `twins` do.
3. A function in `savings` works out what the change would save.
4. `rank` merges like causes into a `Finding`, and has `wording` put the times into words.
   With a plan, `edits` or `fusing` writes the change to its example as Python.
"""
