// A plug-in for qemu-user that counts how often the first thread runs each block of instructions.
//
// The guest steers it by closing descriptors that do not exist: FIRST_COMMAND plus a mode. Each counted call becomes
// a line of JSON in a file. The arguments are report=PATH,cache_bytes=N
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_COMMAND = 0x7AB000, CLOSE_ON_AARCH64 = 57 };
// A rehearsal fills the simulated cache, and tells how far apart to take the excerpts.
enum mode { OFF, REHEARSE, COUNT };
enum { EXCERPTS = 160, EXCERPT_INSTRUCTIONS = 1500 };
enum { LINE_BYTES = 64, KNOWN_LINES = 1 << 22 };

// Distributions ship no header for plug-ins.
struct tb;
struct insn;
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t plugin, void (*)(uint64_t, struct tb*));
void qemu_plugin_register_vcpu_syscall_cb(uint64_t plugin, void (*)(uint64_t, unsigned, int64_t, uint64_t));
void qemu_plugin_register_vcpu_tb_exec_cb(struct tb*, void (*)(unsigned, void*), int flags, void* data);
void qemu_plugin_register_vcpu_mem_cb(struct insn*, void (*)(unsigned, uint32_t, uint64_t, void*), int flags,
                                      int directions, void* data);
uint64_t qemu_plugin_tb_vaddr(const struct tb*);
size_t qemu_plugin_tb_n_insns(const struct tb*);
struct insn* qemu_plugin_tb_get_insn(const struct tb*, size_t index);
const void* qemu_plugin_insn_data(const struct insn*);
int qemu_plugin_version = 1;

struct block {
  struct block* earlier;  // among those that ran since counting began
  unsigned long long address, runs;
  size_t length;
  uint32_t words[];
};

static FILE* report;
static enum mode mode;
static struct block* latest;
static unsigned long long instructions, excerpt_spacing, excerpt_start;

// The cache keeps the lines that it fetched last: a line is gone once `cache_lines` others have come after it. A line
// in use is renewed when it has sunk halfway.
static uint32_t fetched_at[KNOWN_LINES];
static uint32_t cache_lines, fetches;
static unsigned long long misses;

static void on_memory(unsigned cpu, uint32_t kind, uint64_t address, void* data) {
  (void)kind, (void)data;
  if (mode == OFF || cpu != 0) return;
  uint32_t* stamp = &fetched_at[address / LINE_BYTES % KNOWN_LINES];
  const uint32_t age = fetches - *stamp;
  if (age >= cache_lines) {
    ++misses;
    *stamp = ++fetches;
  } else if (age >= cache_lines / 2) {
    *stamp = fetches;
  }
}

static void on_block(unsigned cpu, void* data) {
  struct block* block = data;
  if (mode == OFF || cpu != 0) return;
  if (mode == COUNT) {
    if (block->runs++ == 0) block->earlier = latest, latest = block;
    if (instructions >= excerpt_start + excerpt_spacing) {
      excerpt_start += excerpt_spacing;
      fputs("\",\"", report);
    }
    if (instructions < excerpt_start + EXCERPT_INSTRUCTIONS) fprintf(report, "%p ", data);
  }
  instructions += block->length;
}

static void end_report(void) {
  fprintf(report, "\"],\"missed_bytes\":%llu,\"blocks\":{", misses * LINE_BYTES);
  for (; latest != NULL; latest = latest->earlier) {
    fprintf(report, "\"%p\":[%llu,%llu,\"", (void*)latest, latest->address, latest->runs);
    for (size_t i = 0; i < latest->length; ++i) fprintf(report, "%08x", __builtin_bswap32(latest->words[i]));
    fputs(latest->earlier != NULL ? "\"]," : "\"]", report);
    latest->runs = 0;
  }
  fputs("}}\n", report);
  fflush(report);
}

static void on_system_call(uint64_t plugin, unsigned cpu, int64_t number, uint64_t argument) {
  (void)plugin, (void)cpu;
  if (number != CLOSE_ON_AARCH64 || argument - FIRST_COMMAND > COUNT) return;
  if (mode == COUNT) end_report();
  mode = argument - FIRST_COMMAND;
  if (mode == COUNT) fputs("{\"excerpts\":[\"", report);
  excerpt_spacing = instructions / EXCERPTS > EXCERPT_INSTRUCTIONS ? instructions / EXCERPTS : EXCERPT_INSTRUCTIONS;
  instructions = excerpt_start = misses = 0;
}

static void on_translation(uint64_t plugin, struct tb* tb) {
  (void)plugin;
  const size_t length = qemu_plugin_tb_n_insns(tb);
  struct block* block = calloc(1, sizeof(struct block) + length * sizeof(uint32_t));
  block->address = qemu_plugin_tb_vaddr(tb);
  for (; block->length < length; ++block->length) {
    struct insn* instruction = qemu_plugin_tb_get_insn(tb, block->length);
    memcpy(&block->words[block->length], qemu_plugin_insn_data(instruction), sizeof(uint32_t));
    qemu_plugin_register_vcpu_mem_cb(instruction, on_memory, 0, 3, NULL);
  }
  qemu_plugin_register_vcpu_tb_exec_cb(tb, on_block, 0, block);
}

int qemu_plugin_install(uint64_t plugin, const void* info, int argc, char** argv) {
  (void)info;
  if (argc != 2) return 1;
  report = fopen(argv[0] + strlen("report="), "w");
  fetches = cache_lines = atol(argv[1] + strlen("cache_bytes=")) / LINE_BYTES;
  qemu_plugin_register_vcpu_tb_trans_cb(plugin, on_translation);
  qemu_plugin_register_vcpu_syscall_cb(plugin, on_system_call);
  return report == NULL;
}
