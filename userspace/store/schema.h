/* The tables, indexes and triggers of a store. */
#pragma once

#include "userspace/store/database.h"

/* In a blank database. */
bool tables_create(struct database *database, struct error *error);
/* Fails as damage unless all are defined as they were made, and there is one row of marks. */
bool tables_check(struct database *database, struct error *error);
