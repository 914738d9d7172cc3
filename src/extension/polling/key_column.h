/*
 * key_column.h
 *		The column by which a table is polled.
 */
#ifndef IDGEN_KEY_COLUMN_H
#define IDGEN_KEY_COLUMN_H

/*
 * Return the column, or raise an error if the table cannot be polled.
 * "requested" may be empty.  The caller is connected to SPI.
 */
extern char *idgen_find_key_column(Oid row_type, const char *requested);

#endif /* IDGEN_KEY_COLUMN_H */
