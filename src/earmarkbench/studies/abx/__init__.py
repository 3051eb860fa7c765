"""The ABX listening test: can people tell watermarked audio from the original?"""
