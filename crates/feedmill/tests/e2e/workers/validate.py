"""Prints how many of a file's JSON values a schema refuses, and on standard error why."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator

schema, values = (json.loads(Path(path).read_bytes()) for path in sys.argv[1:])
Draft202012Validator.check_schema(schema)
validator = Draft202012Validator(schema)
errors = [error for value in values if (error := next(validator.iter_errors(value), None))]
print(*errors, sep="\n", file=sys.stderr)
print(len(errors))
