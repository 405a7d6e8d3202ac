// The delegate interface as a library of 2020 saw it: the registration, the delegate and the context end early.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kOk, kError };
enum { kConstant = 1, kArena = 2, kDynamic = 4 };

typedef struct Context Context;
typedef struct Delegate Delegate;

typedef struct {
  int size;
  int data[];
} Ints;

typedef struct {
  Ints *order, *block_map;
  struct {
    int compressed, size;
    Ints *segments, *indices;
  }* dimensions;
  int rank;
} Sparsity;

typedef struct {
  int type;
  uint8_t* data;
  Ints* shape;
  float scale;
  int zero_point, memory;
  size_t bytes;
  void* allocation;
  const char* name;
  Delegate* handle_owner;
  int handle;
  bool stale, is_variable;
  struct {
    int scheme;
    void* parameters;
  } quantization;
  Sparsity* sparsity;
  Ints* signature;
} Tensor;

typedef struct {
  Ints *inputs, *outputs, *intermediates, *temporaries;
  void *user_data, *builtin_data;
  const uint8_t* options;
  int options_size;
} Node;

typedef struct {
  void* (*init)(Context*, const char*, size_t);
  void (*free)(Context*, void*);
  int (*prepare)(Context*, Node*);
  int (*invoke)(Context*, Node*);
  void* profiling;
  int code;
  const char* name;
  int version;
} Registration;

typedef struct {
  Delegate* delegate;
  Ints *nodes, *inputs, *outputs;
} Partition;

struct Delegate {
  void* data;
  int (*prepare)(Context*, Delegate*);
  int (*copy_from_handle)(Context*, Delegate*, int, Tensor*);
  void* copy_to_handle;
  void (*free_handle)(Context*, Delegate*, int*);
  int64_t flags;
};

struct Context {
  size_t tensor_count;
  int (*plan)(Context*, Ints**);
  Tensor* tensors;
  void* implementation;
  int (*resize)(Context*, Tensor*, Ints*);
  void (*report)(Context*, const char*, ...);
  int (*add_tensors)(Context*, int, int*);
  int (*node)(Context*, int, Node**, Registration**);
  int (*replace)(Context*, Registration, const Ints*, Delegate*);
  int threads;
  void* (*get_external)(Context*, int);
  void (*set_external)(Context*, int, void*);
  bool allow_float16;
  void* unused[6];
  int (*preview)(Context*, const Ints*, Partition**, int*);
};

typedef struct {
  char **keys, **values;
  size_t count;
} Options;

// Empty where it is not given.
static inline const char* option(Options options, const char* key) {
  for (size_t i = 0; i < options.count; ++i) {
    if (strcmp(options.keys[i], key) == 0) return options.values[i];
  }
  return "";
}

#ifdef _WIN32
#define NOWHERE "NUL"
#else
#define NOWHERE "/dev/null"
#endif

// Tests read what a library saw from the file that its option "log" names.
static inline FILE* open_log(Options options) {
  FILE* log = fopen(*option(options, "log") ? option(options, "log") : NOWHERE, "a");
  setvbuf(log, NULL, _IONBF, 0);
  return log;
}

static inline void log_ints(FILE* log, const char* label, const Ints* values) {
  fprintf(log, " %s=", label);
  for (int i = 0; values != NULL && i < values->size; ++i) fprintf(log, "%s%d", i ? "," : "", values->data[i]);
}

static inline unsigned checksum(const uint8_t* bytes, size_t size) {
  unsigned sum = 0;
  for (size_t i = 0; i < size; ++i) sum += bytes[i] * (unsigned)(i + 1);
  return sum;
}

static inline Ints* new_ints(int size, const int* values) {
  Ints* array = malloc(sizeof(int) * (size + 1));
  array->size = size;
  memcpy(array->data, values, sizeof(int) * size);
  return array;
}
