"""One note's text to its blocks, passages and descriptions. Nothing here touches a file."""
