"""Serial inner loops that know arrays and nothing else.

Every kernel releases the GIL; `daskcorr.runtime` supplies the threads or workers.
"""
