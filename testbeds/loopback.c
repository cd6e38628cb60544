/* Preloaded into programs that have no setting for the address on which they listen. */
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef NOT_FOR_CHILDREN
__attribute__((constructor)) static void keep_from_children(void) { unsetenv("LD_PRELOAD"); }
#endif

int bind(int fd, const struct sockaddr *addr, socklen_t len) {
    if (addr->sa_family == AF_INET) {
        struct sockaddr_in local = *(const struct sockaddr_in *)addr;
        local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
        return syscall(SYS_bind, fd, &local, sizeof local);
    }
    if (addr->sa_family == AF_INET6) {
        struct sockaddr_in6 local = *(const struct sockaddr_in6 *)addr;
        local.sin6_addr = in6addr_loopback;
        return syscall(SYS_bind, fd, &local, sizeof local);
    }
    return syscall(SYS_bind, fd, addr, len);
}
