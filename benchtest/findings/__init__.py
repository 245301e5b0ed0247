"""Why a session was slow or went wrong, from its trace and its calls. docs/findings.md has the rules."""
