/*
 * sigterm.h
 *		Releasing leases when SIGTERM is about to end the process.
 */
#ifndef IDGEN_SIGTERM_H
#define IDGEN_SIGTERM_H

/* Does nothing if the program handles or ignores SIGTERM.  Needs the GIL. */
extern void release_on_sigterm(void);

/* Never returns if SIGTERM has come, so that it raises no exception first. */
extern void yield_to_sigterm(void);

#endif /* IDGEN_SIGTERM_H */
