"""The job behind `encrypt`, `decrypt` and `arrays`, which never destroys an earlier output."""
