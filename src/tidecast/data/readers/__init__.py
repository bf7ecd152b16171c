"""Convert files and DataFrames, as users saved them, to the canonical frame.

`file_loading` returns the bytes of each file, `formats` parses them into a table with the file's own column names,
`normalization` converts that table to the canonical frame, and `files` concatenates the frames of several files.
"""
