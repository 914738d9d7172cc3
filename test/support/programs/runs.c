/*
 * runs.c
 *		Copies IDs from standard input, in any format, as lines of FIRST+MORE:
 *		an ID, and how many consecutive ones followed it.
 *
 * A billion IDs would otherwise take 20 GB.
 */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static uint64_t first;
static uint64_t count;

static void
end_run(void)
{
	if (count > 0)
		printf("%" PRIu64 "+%" PRIu64 "\n", first, count - 1);
	count = 0;
}

static void
add_id(uint64_t id)
{
	if (id != first + count)
	{
		end_run();
		first = id;
	}
	count++;
}

int
main(void)
{
	static char input[1 << 16];
	uint64_t number = 0;
	ssize_t length;

	while ((length = read(STDIN_FILENO, input, sizeof(input))) > 0)
	{
		for (const char *c = input; c < input + length; c++)
			if (*c >= '0' && *c <= '9')
				number = number * 10 + (*c - '0');
			else if (number != 0)
			{
				add_id(number);
				number = 0;
			}
		end_run();
		first = 0;
		fflush(stdout);
	}
	return length < 0;
}
