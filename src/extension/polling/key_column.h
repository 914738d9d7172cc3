/*
 * key_column.h
 *		The column by which a table is polled, and how far it is retired.
 */
#ifndef IDGEN_KEY_COLUMN_H
#define IDGEN_KEY_COLUMN_H

/*
 * Return the column, or raise an error if the table cannot be polled.
 * "requested" may be empty.  The caller is connected to SPI.
 */
extern char *idgen_find_key_column(Oid row_type, const char *requested);

/* Likewise return its highest value that retention has removed, or 0. */
extern int64 idgen_find_retired_id(Oid row_type, const char *requested);

#endif /* IDGEN_KEY_COLUMN_H */
