/*
 * foreign.h
 *		Lets a bound on an ID reach a foreign table's server.
 */
#ifndef IDGEN_FOREIGN_H
#define IDGEN_FOREIGN_H

#include "nodes/pathnodes.h"

extern void idgen_prepare_foreign_table(RelOptInfo *table);

#endif /* IDGEN_FOREIGN_H */
