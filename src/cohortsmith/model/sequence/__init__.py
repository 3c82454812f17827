"""The sequence model: an LSTM with direct terms, which writes a history one step at a time.

The events at one time are an *occasion*. A step is an event, or the end of an occasion and a move to another.
"""
