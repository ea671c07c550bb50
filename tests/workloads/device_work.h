/* GPU work for test programs. device_work.cu does it on a GPU, and ../doubles on the doubles. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

enum { kCopyBytes = 4096, kManagedBytes = 4 << 20 };

void device_start(void);
/* On stream 0 or 1: a 2x3x1 grid of 8x4x2 blocks, with 512 + 1024 bytes of shared memory. */
void device_axhelm(int stream, long microseconds);
void device_copy_to_host(void);
void device_migrate_both_ways(void);
void device_synchronize(void);
void device_capture(int on);
void device_reset(void);

#ifdef __cplusplus
}
#endif
