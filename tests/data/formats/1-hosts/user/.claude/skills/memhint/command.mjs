// Written by `memhint install claude-code`, in format version 1.
export default ["/opt/python", "-P", "-m", "ranker"];
