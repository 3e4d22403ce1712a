"""What a user declares, and the plan that follows.

Test files import the declarations in every pytest run, so those modules import no numpy, pyarrow or pydantic.
"""
