"""The one exception that users are meant to read."""


class InputError(Exception):
    """Bad input: a file, a declaration or a setting.

    It is shown without a traceback, so the message names the file, the row, the cause and the next step.
    """
