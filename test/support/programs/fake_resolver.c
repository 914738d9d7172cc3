/*
 * fake_resolver.c
 *		A resolver for LD_PRELOAD that asks no name server.
 *
 * "silent.test" never resolves, "slow.test" is 127.0.0.1 after three seconds,
 * "two.test" is 127.0.0.2 and then 127.0.0.1, and no other name exists.
 */
#include <dlfcn.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

int
getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
			struct addrinfo **found)
{
	__typeof__(getaddrinfo) *real = dlsym(RTLD_NEXT, "getaddrinfo");
	struct addrinfo numeric = *hints;

	numeric.ai_flags |= AI_NUMERICHOST;
	if (name != NULL && strcmp(name, "two.test") == 0)
		return real("127.0.0.2", service, &numeric, found) ||
			   real("127.0.0.1", service, &numeric, &(*found)->ai_next);

	while (name != NULL && strcmp(name, "silent.test") == 0)
		pause();
	if (name != NULL && strcmp(name, "slow.test") == 0)
	{
		sleep(3);
		name = "127.0.0.1";
	}
	return real(name, service, &numeric, found);
}
