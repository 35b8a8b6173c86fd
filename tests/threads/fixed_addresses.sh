#!/usr/bin/env bash
# Runs a command with no address randomization, of which newer kernels have more than
# ThreadSanitizer allows. A container may forbid that, and the command then runs as it is.
if setarch -R true 2>/dev/null; then exec setarch -R "$@"; fi
exec "$@"
