"""The Open Inference Protocol (KServe v2) over HTTP, with Triton's binary tensor extension.

A request is rewritten as the call that /predictions or /wfpredict would make, and its answer is
rewritten on the way back. So the engines and the workers know nothing of the protocol.
"""
