"""A server as the model. It takes the steps of `flow.py` in requests, and checks every reply on our side."""
