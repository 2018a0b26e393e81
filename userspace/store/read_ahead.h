/* A layer between SQLite and the database file (a VFS), which reads neighbouring pages with one system call. A cold
 * block is dozens of pages, most of them in a row, and SQLite asks for them singly. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

/* The name to open a database with. */
const char *read_ahead_vfs(void);
/* It may be on only within one read transaction: no other program changes a page that this reads from the file. */
void read_ahead_set(sqlite3 *connection, bool on);
