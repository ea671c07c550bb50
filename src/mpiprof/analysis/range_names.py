"""PyTorch ends each range's name with numbers that never repeat.

In "aten::linear, seq = 7, op_id = 91" the operation is "aten::linear". Tables and findings group
ranges by that, and the trace keeps the whole text. native/nvtx/operations.h has the same rule.
"""

NUMBERED_FIELD = r", (?:(?:stashed )?seq|op_id) = "

OPERATION_MACRO = rf"""
CREATE OR REPLACE MACRO operation_of(name) AS
if(contains(name, ' = '), regexp_replace(name, '^(.+?){NUMBERED_FIELD}[-0-9].*$', '\1', 's'), name)
"""
