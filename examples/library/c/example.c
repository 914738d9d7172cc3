#include <idgen.h>
#include <inttypes.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    idgen *generator;
    int64_t id;

    if (idgen_open(argv[1], NULL, &generator) != IDGEN_OK || idgen_next(generator, &id) != IDGEN_OK)
    {
        fprintf(stderr, "%s\n", idgen_error_message());
        return 1;
    }
    printf("%" PRId64 " was made at Unix time %" PRId64 " ms\n", id, idgen_timestamp(id));
    idgen_close(generator);
    return 0;
}
