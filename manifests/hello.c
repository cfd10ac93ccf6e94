/* What `make demo` compiles and runs inside the rig of terminal.yaml. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>

int main(void) {
    struct utsname system;
    uname(&system);
    printf("%s: %s, on %s %s\n", getenv("GREETING"), system.nodename, system.sysname, system.release);
    return 0;
}
