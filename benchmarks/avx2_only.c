/* Hides AVX-512 and AMX from one process, so that every library in it picks its AVX2 code.
 * ONNX Runtime has no setting for that. It needs Linux, and `cpuid_fault` in /proc/cpuinfo.
 *
 *     cc -shared -fPIC -o avx2_only.so avx2_only.c && LD_PRELOAD=$PWD/avx2_only.so COMMAND
 *
 * The kernel turns each CPUID instruction into a signal, which is answered without those features.
 */
#define _GNU_SOURCE
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

static void answer(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code != SI_KERNEL || memcmp((void *)registers[REG_RIP], "\x0f\xa2", 2)) {
        signal(number, SIG_DFL); /* This is a real fault. */
        return;
    }
    unsigned leaf = registers[REG_RAX], subleaf = registers[REG_RCX], a, b, c, d;
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 1);
    __cpuid_count(leaf, subleaf, a, b, c, d);
    syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0);
    if (leaf == 7 && subleaf == 0) b &= ~0xdc230000, c &= ~0x5842, d &= ~0x03c0010c;
    if (leaf == 7 && subleaf == 1) a = d = 0; /* VNNI, bfloat16 and AVX10. */
    registers[REG_RAX] = a, registers[REG_RBX] = b, registers[REG_RCX] = c, registers[REG_RDX] = d;
    registers[REG_RIP] += 2;
}

__attribute__((constructor)) static void start(void) {
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = answer, .sa_flags = SA_SIGINFO}, NULL);
    if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0)) {
        perror("AVX-512 cannot be hidden on this computer");
        exit(1);
    }
}
