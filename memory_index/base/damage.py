"""Whether an error of SQLite's means that its file is damaged, and not that the disk is busy, full or read-only."""

import sqlite3

SQL_ERRORS = (sqlite3.DatabaseError, UnicodeDecodeError)  # a message may quote the damage, and then be no UTF-8
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
    return isinstance(error, SQL_ERRORS) and code & 0xFF in _DAMAGE
