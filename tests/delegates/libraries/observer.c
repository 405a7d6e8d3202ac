// Claims nothing, and writes down all that it is shown.
//
// Options: tensors=N, how many to describe; CODE=LAYOUT, how to read an operator's builtin_data. A layout is a list of
// N (so many bytes), sN (a pointer to so many) and -N (bytes to pass over), separated by spaces.
#include "interface.h"

typedef struct {
  Delegate delegate;
  FILE* log;
  int tensors;
  char layouts[256][32];
} Observer;

static void log_builtin_data(FILE* log, const uint8_t* data, const char* layout) {
  fputs(data ? " data=" : " no data", log);
  for (char* end; data != NULL && *layout; layout = *end ? end + 1 : end) {
    const bool pointer = *layout == 's';
    const long size = strtol(layout + pointer, &end, 10);
    const uint8_t* bytes = pointer ? *(const uint8_t* const*)data : data;
    for (long i = 0; i < size && bytes != NULL; ++i) fprintf(log, "%02x", bytes[i]);
    data += pointer ? sizeof(void*) : labs(size);
  }
}

static void log_tensor(FILE* log, const Tensor* tensor) {
  const bool constant = tensor->memory == kConstant;
  fprintf(log, "tensor %s type=%d bytes=%zu variable=%d scale=%a zero_point=%d handle=%d constant=%d sum=%u",
          tensor->name, tensor->type, tensor->bytes, tensor->is_variable, tensor->scale, tensor->zero_point,
          tensor->handle, constant, constant ? checksum(tensor->data, tensor->bytes) : 0);
  log_ints(log, "shape", tensor->shape);
  log_ints(log, "signature", tensor->signature);
  const int* blocks = tensor->quantization.parameters;
  Ints* const* affine = tensor->quantization.parameters;
  if (tensor->quantization.scheme == 1) {
    log_ints(log, "scale_bits", affine[0]);
    log_ints(log, "zero_points", affine[1]);
    fprintf(log, " axis=%d", *(const int*)(affine + 2));
  }
  if (tensor->quantization.scheme >= 2) {
    fprintf(log, " scheme=%d block_scales=%d block_size=%d", tensor->quantization.scheme, blocks[0], blocks[2]);
  }
  if (tensor->quantization.scheme >= 3) {
    fprintf(log, " block_zero_points=%d", blocks[1]);
    log_ints(log, "axes_or_blocks",
             *(Ints* const*)(blocks + (tensor->quantization.scheme == 3 && sizeof(void*) == 4 ? 3 : 4)));
  }
  if (tensor->sparsity) {
    log_ints(log, "order", tensor->sparsity->order);
    log_ints(log, "block_map", tensor->sparsity->block_map);
    for (int i = 0; i < tensor->sparsity->rank; ++i) {
      if (tensor->sparsity->dimensions[i].compressed) {
        log_ints(log, "segments", tensor->sparsity->dimensions[i].segments);
        log_ints(log, "indices", tensor->sparsity->dimensions[i].indices);
      } else {
        fprintf(log, " dense=%d", tensor->sparsity->dimensions[i].size);
      }
    }
  }
  fputs("\n", log);
}

// How the nodes would be split if all but each third one were claimed.
static void log_preview(FILE* log, Context* context, const Ints* plan) {
  Ints* nodes = new_ints(plan->size, plan->data);
  nodes->size = 0;
  for (int i = 0; i < plan->size; ++i) {
    if (i % 3 != 2) nodes->data[nodes->size++] = plan->data[i];
  }
  Partition* partitions;
  int count = 0;
  context->preview(context, nodes, &partitions, &count);
  for (int i = 0; i < count; ++i) {
    fputs("partition", log);
    log_ints(log, "nodes", partitions[i].nodes);
    log_ints(log, "inputs", partitions[i].inputs);
    log_ints(log, "outputs", partitions[i].outputs);
    fputs("\n", log);
  }
  free(nodes);
}

typedef struct {
  Context context;
  void* unused[2];
  int (*metadata)(Context*, const char*, const char**, size_t*);
} LaterContext;

static void log_metadata(FILE* log, Context* context) {
  const char* data;
  size_t size;
  if (((LaterContext*)context)->metadata(context, "note", &data, &size) != kOk) return;
  fprintf(log, "note=%.*s\n", (int)size, data);
}

static int observe(Context* context, Delegate* delegate) {
  Observer* observer = (Observer*)delegate;
  FILE* log = observer->log;
  Ints* plan;
  context->plan(context, &plan);
  for (int i = 0; i < plan->size; ++i) {
    Node* node;
    Registration* op;
    context->node(context, plan->data[i], &node, &op);
    fprintf(log, "node %d code=%d version=%d name=%s options=%u", plan->data[i], op->code, op->version,
            op->name ? op->name : "", checksum(node->options, node->options_size));
    log_ints(log, "inputs", node->inputs);
    log_ints(log, "outputs", node->outputs);
    log_ints(log, "intermediates", node->intermediates);
    log_builtin_data(log, node->builtin_data, observer->layouts[op->code]);
    fputs("\n", log);
  }
  for (int i = 0; i < observer->tensors; ++i) log_tensor(log, &context->tensors[i]);
  log_preview(log, context, plan);
  log_metadata(log, context);
  return kOk;
}

Delegate* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void (*report)(const char*)) {
  const Options options = {keys, values, count};
  Observer* observer = calloc(1, sizeof(Observer));
  observer->delegate = (Delegate){.prepare = observe, .flags = 1};
  observer->log = open_log(options);
  observer->tensors = atoi(option(options, "tensors"));
  for (size_t i = 0; i < count; ++i) {
    if (*keys[i] <= '9') snprintf(observer->layouts[atoi(keys[i])], sizeof observer->layouts[0], "%s", values[i]);
  }
  return &observer->delegate;
}

void tflite_plugin_destroy_delegate(Delegate* delegate) {
  fclose(((Observer*)delegate)->log);
  free(delegate);
}
