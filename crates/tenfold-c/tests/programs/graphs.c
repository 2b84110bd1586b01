// Tensors, graph queries, attributes, import and export, functions, loops, and the codes of errors.
#include "common.h"

static void count_call(void* data, size_t bytes, void* calls) {
  (void)data, (void)bytes;
  ++*(int*)calls;
}

static void print_payload(const char* key, const char* value, void* unused) {
  (void)unused;
  printf("payload: %s=%s\n", key, value);
}

static void tensors(void) {
  TF_SetStatus(status, TF_ABORTED, "on purpose");
  TF_SetPayload(status, "key", "value");
  TF_ForEachPayload(status, print_payload, NULL);
  printf("status: %d %s\n", TF_GetCode(status), TF_Message(status));
  printf("sizes:");
  for (int type = TF_FLOAT; type <= TF_FLOAT8_E4M3FN; type++) printf(" %zu", TF_DataTypeSize(type));
  printf("\n");

  _Alignas(64) float data[5] = {1, 2, 3, 4, 5};
  for (int offset = 0; offset < 2; offset++) {
    int calls = 0;
    TF_Tensor* made = TF_NewTensor(TF_FLOAT, SHAPE(2, 2), data + offset, 16, count_call, &calls);
    printf("shared %d, freed %d, aligned %d, movable %d, bytes %zu:",
           TF_TensorData(made) == data + offset, calls, TF_TensorIsAligned(made),
           TF_TensorMaybeMove(made) != NULL && !offset, TF_TensorByteSize(made));
    TF_Tensor* cast = TF_AllocateTensor(TF_INT32, SHAPE(0), 0);
    TF_TensorBitcastFrom(made, TF_INT32, cast, SHAPE(4), status);
    CHECK();
    print_tensor(made);
    print_tensor(cast);
    printf(", freed %d\n", calls);
  }
  int calls = 0;
  printf("too short: %d", TF_NewTensor(TF_FLOAT, SHAPE(5), data, 16, count_call, &calls) == NULL);
  printf(", freed %d\n", calls);

  TF_TString text;
  TF_StringInit(&text);
  const char* letters = "abcdefghijklmnopqrstuvwxyz";
  for (size_t size = 21; size < 25; size++) {
    TF_StringCopy(&text, letters, size);
    printf("string: %d %zu %zu %s\n", TF_StringGetType(&text), TF_StringGetSize(&text),
           TF_StringGetCapacity(&text), TF_TString_GetDataPointer(&text));
  }
  TF_StringAssignView(&text, letters, 3);
  printf("view: %d %d\n", TF_StringGetType(&text), TF_TString_GetDataPointer(&text) == letters);
  TF_StringDealloc(&text);

  TF_Output words = source("Placeholder", "words", TF_STRING, SHAPE(-1));
  TF_OperationDescription* desc = with_inputs("StringJoin", NONE);
  TF_AddInputList(desc, OUTPUTS(words, constant(strings(0, &letters, 1))));
  TF_SetAttrString(desc, "separator", "+", 1);
  TF_Output joined = finish(desc);
  feed(words, strings(1, LIST(const char*, "", "short", "a string that is not stored in place")));
  show("strings", OUTPUTS(OP("Identity", words), joined, OP("StringLength", joined)));
  stop_feeding();
}

static void print_operations(void) {
  size_t position = 0;
  for (TF_Operation* oper; (oper = TF_GraphNextOperation(graph, &position));) {
    printf("%s = %s@%s(", TF_OperationName(oper), TF_OperationOpType(oper),
           TF_OperationDevice(oper));
    for (int at = 0; at < TF_OperationNumInputs(oper); at++) {
      const TF_Input input = {oper, at};
      const TF_Output from = TF_OperationInput(input);
      printf(" %s:%d/%d", TF_OperationName(from.oper), from.index, TF_OperationInputType(input));
    }
    printf(" ) after %d, before %d:", TF_OperationNumControlInputs(oper),
           TF_OperationNumControlOutputs(oper));
    for (int at = 0; at < TF_OperationNumOutputs(oper); at++) {
      const TF_Output output = {oper, at};
      printf(" %d to %d", TF_OperationOutputType(output), TF_OperationOutputNumConsumers(output));
    }
    printf("\n");
  }
}

static void queries(void) {
  TF_Output x = source("Placeholder", "x", TF_FLOAT, SHAPE(-1, 6));
  TF_Output variable = source("VariableV2", "v", TF_FLOAT, SHAPE(6, 4));
  TF_Output product = OP("MatMul", x, variable), axis = integer(1);
  TF_OperationDescription* desc = START("Split", axis, product);
  TF_SetAttrInt(desc, "num_split", 2);
  TF_SetDevice(desc, "/cpu:0");
  TF_Output split = finish(desc);
  desc = with_inputs("ConcatV2", NONE);
  TF_AddInputList(desc, OUTPUTS(x, (TF_Output){split.oper, 1}, x));
  TF_AddInput(desc, axis);
  TF_AddControlInput(desc, variable.oper);
  TF_Output joined = finish(desc);
  print_operations();
  printf("lists: %d %d\n", TF_OperationInputListLength(joined.oper, "values", status),
         TF_OperationOutputListLength(split.oper, "output", status));
  printf("no list: %d", TF_OperationInputListLength(joined.oper, "other", status));
  show_code("");
  TF_Input consumer;
  TF_Operation* control;
  printf("consumers: %d", TF_OperationOutputConsumers(product, &consumer, 1));
  printf(", controls: %d", TF_OperationGetControlInputs(joined.oper, &control, 1));
  printf(", %s:%d, %s\n", TF_OperationName(consumer.oper), consumer.index,
         TF_OperationName(control));

  show_shape("product", product);
  show_shape("joined", joined);
  show_shape("unknown", source("Placeholder", "any", TF_FLOAT, NULL, -1));
  TF_Output sizes = OP("Shape", variable);
  show_shape("reshaped", OP("Reshape", named("any", 0), sizes));
  TF_GraphSetTensorShape(graph, x, SHAPE(5, -1), status);
  show_shape("refined", OP("Neg", x));
  TF_GraphSetTensorShape(graph, x, SHAPE(4, 6), status);
  show_code("another shape");
  TF_Output candidates[] = {OP("Exp", number(1)), sizes, product};
  for (int at = 0; at < 3; at++) {
    TF_Tensor* value;
    printf("constant:");
    if (TF_TryEvaluateConstant(graph, candidates[at], &value, status)) print_tensor(value);
    printf("\n");
  }
  TF_DeviceList* devices = TF_SessionListDevices(session, status);
  printf("%s %s\n", TF_DeviceListName(devices, 0, status), TF_DeviceListType(devices, 0, status));
  TF_DeleteDeviceList(devices);
}

static void print_metadata(TF_Operation* oper, const char* name) {
  const TF_AttrMetadata found = TF_OperationGetAttrMetadata(oper, name, status);
  CHECK();
  printf("%s: list %d of %d, type %d, total %d\n", name, found.is_list, (int)found.list_size,
         found.type, (int)found.total_size);
}

static void attributes(void) {
  TF_OperationDescription* desc = START("Conv2D", source("Placeholder", "x", TF_FLOAT, NULL, -1),
                                        source("Placeholder", "w", TF_FLOAT, NULL, -1));
  TF_Tensor* value = tensor(TF_INT32, SHAPE(2), (int32_t[]){7, 8});
  TF_SetAttrIntList(desc, "strides", SHAPE(1, 2, 2, 1));
  TF_SetAttrString(desc, "padding", "SAME", 4);
  TF_SetAttrFloat(desc, "_float", 0.5);
  TF_SetAttrFloatList(desc, "_floats", LIST(float, 1.5, 2.5));
  TF_SetAttrBoolList(desc, "_bools", LIST(unsigned char, 0, 1));
  TF_SetAttrTypeList(desc, "_types", LIST(TF_DataType, TF_HALF, TF_STRING));
  TF_SetAttrStringList(desc, "_strings", (const void*[]){"ab", "cde"}, LIST(size_t, 2, 3));
  TF_SetAttrShape(desc, "_shape", SHAPE(3, -1));
  TF_SetAttrShapeList(desc, "_shapes", (const int64_t*[]){(int64_t[]){4}, (int64_t[]){5, 6}},
                      LIST(int, 1, 2));
  TF_SetAttrTensorList(desc, "_tensors", LIST(TF_Tensor*, value, value), status);
  TF_SetAttrValueProto(desc, "_int", "\x18\x2a", 2, status);
  TF_SetAttrFuncName(desc, "_function", "f", 1);
  TF_ColocateWith(desc, named("x", 0).oper);
  TF_DeleteTensor(value);
  TF_Operation* oper = finish(desc).oper;
  const char* names[] = {"T",
                         "strides",
                         "padding",
                         "dilations",
                         "explicit_paddings",
                         "use_cudnn_on_gpu",
                         "_float",
                         "_floats",
                         "_bools",
                         "_types",
                         "_strings",
                         "_shape",
                         "_shapes",
                         "_tensors",
                         "_int",
                         "_function",
                         "_class"};
  for (size_t at = 0; at < sizeof names / sizeof *names; at++) print_metadata(oper, names[at]);
  printf("count: %d\n", TF_OperationGetNumAttrs(oper));

  char text[8] = "", storage[5];
  int64_t ints[4], one, *dims[2];
  float reals[2];
  unsigned char bools[2];
  TF_DataType types[2];
  void* starts[2];
  size_t lengths[2];
  int ranks[2];
  TF_Tensor* values[2];
  TF_OperationGetAttrString(oper, "data_format", text, 7, status);
  TF_OperationGetAttrIntList(oper, "strides", ints, 2, status);
  TF_OperationGetAttrInt(oper, "_int", &one, status);
  TF_OperationGetAttrFloatList(oper, "_floats", reals, 2, status);
  TF_OperationGetAttrBoolList(oper, "_bools", bools, 2, status);
  TF_OperationGetAttrTypeList(oper, "_types", types, 2, status);
  TF_OperationGetAttrStringList(oper, "_strings", starts, lengths, 2, storage, 5, status);
  printf("%s %d %d %.1f %d %d %.*s\n", text, (int)ints[1], (int)one, reals[1], bools[1], types[0],
         (int)lengths[1], (char*)starts[1]);
  TF_OperationGetAttrFloat(oper, "_float", reals, status);
  TF_OperationGetAttrBool(oper, "use_cudnn_on_gpu", bools, status);
  TF_OperationGetAttrType(oper, "T", types, status);
  TF_OperationGetAttrShape(oper, "_shape", ints, 2, status);
  printf("%.1f %d %d %d %d\n", reals[0], bools[0], types[0], (int)ints[0], (int)ints[1]);
  TF_OperationGetAttrShapeList(oper, "_shapes", dims, ranks, 2, ints, 3, status);
  TF_OperationGetAttrTensorList(oper, "_tensors", values, 2, status);
  printf("%d %d", ranks[1], (int)dims[1][1]);
  print_tensor(values[0]);
  print_tensor(values[1]);
  TF_Buffer* encoded = TF_NewBuffer();
  TF_OperationGetAttrTensorShapeProto(oper, "_shape", encoded, status);
  printf(" %zu\n", encoded->length);
  TF_OperationGetAttrValueProto(oper, "T", encoded, status);
  show_code("a full buffer");
  TF_DeleteBuffer(encoded);
  TF_OperationGetAttrStringList(oper, "_strings", starts, lengths, 2, storage, 4, status);
  show_code("too little storage");
  TF_OperationGetAttrInt(oper, "padding", &one, status);
  show_code("another type");
  TF_OperationGetAttrMetadata(oper, "other", status);
  show_code("no metadata");
  TF_OperationGetAttrInt(oper, "other", &one, status);
  show_code("no int");
}

static TF_Output with_name(const char* type, const char* name, const TF_Output* inputs, int count) {
  TF_OperationDescription* desc = TF_NewOperation(graph, type, name);
  for (int at = 0; at < count; at++) TF_AddInput(desc, inputs[at]);
  return finish(desc);
}

static void importing(void) {
  TF_Output x = source("Placeholder", "x", TF_FLOAT, SHAPE(2));
  TF_Output y = with_name("Mul", "y", OUTPUTS(x, with_name("Neg", "minus", &x, 1)));
  TF_Buffer* encoded = TF_NewBuffer();
  TF_GraphToGraphDef(graph, encoded, status);
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_GraphImportGraphDef(graph, encoded, options, status);
  show_code("the same names");
  TF_ImportGraphDefOptionsSetUniquifyNames(options, 1);
  TF_GraphImportGraphDef(graph, encoded, options, status);
  CHECK();

  TF_ImportGraphDefOptionsSetPrefix(options, "copy");
  TF_ImportGraphDefOptionsSetUniquifyPrefix(options, 1);
  TF_ImportGraphDefOptionsSetDefaultDevice(options, "/cpu:0");
  TF_ImportGraphDefOptionsAddInputMapping(options, "x", 0, y);
  TF_ImportGraphDefOptionsAddInputMapping(options, "absent", 3, y);
  TF_ImportGraphDefOptionsAddControlDependency(options, named("minus", 0).oper);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 0);
  TF_ImportGraphDefOptionsAddReturnOutput(options, "x", 0);
  TF_Output first[2], *second;
  TF_GraphImportGraphDefWithReturnOutputs(graph, encoded, options, first, 2, status);
  CHECK();
  TF_ImportGraphDefOptionsAddReturnOperation(options, "minus");
  TF_ImportGraphDefResults* results =
      TF_GraphImportGraphDefWithResults(graph, encoded, options, status);
  CHECK();
  int outputs, operations, missing, *indices;
  TF_Operation** opers;
  const char** names;
  TF_ImportGraphDefResultsReturnOutputs(results, &outputs, &second);
  TF_ImportGraphDefResultsReturnOperations(results, &operations, &opers);
  TF_ImportGraphDefResultsMissingUnusedInputMappings(results, &missing, &names, &indices);
  printf("%d %s, %d %s, %d %s:%d\n", outputs, TF_OperationName(second[1].oper), operations,
         TF_OperationName(opers[0]), missing, names[0], indices[0]);
  print_operations();
  show_shape("imported", first[0]);
  feed(x, tensor(TF_FLOAT, SHAPE(2), FLOATS(2, 3)));
  show("imported", OUTPUTS(first[0], first[1], second[0]));
  stop_feeding();
  TF_DeleteImportGraphDefResults(results);

  TF_ImportGraphDefOptionsAddReturnOutput(options, "y", 1);
  TF_GraphImportGraphDef(graph, encoded, options, status);
  printf("no such output: code %d, undone %d\n", TF_GetCode(status),
         named("copy_2/y", 0).oper == NULL);
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(encoded);
}

static void functions(void) {
  TF_Graph* outer = graph;
  graph = TF_NewGraph();
  TF_Output x = source("Placeholder", "In/X", TF_FLOAT, NULL, -1);
  TF_OperationDescription* desc = START("Unpack", OP("Mul", x, number(3)));
  TF_SetAttrInt(desc, "num", 2);
  TF_Output parts = finish(desc);
  TF_Function* made = TF_GraphToFunction(graph, "halves", 0, -1, NULL, 1, &x, 2,
                                         (TF_Output[]){{parts.oper, 1}, parts},
                                         (const char*[]){"last", "first"}, NULL, NULL, status);
  CHECK();
  TF_GraphToFunction(graph, "broken", 0, 1, (const TF_Operation*[]){parts.oper}, 1, &x, 1, &parts,
                     NULL, NULL, NULL, status);
  show_code("an input from outside");
  TF_Function* other =
      TF_GraphToFunction(graph, "halves", 0, 0, NULL, 1, &x, 1, &x, NULL, NULL, NULL, status);
  CHECK();
  TF_DeleteGraph(graph);
  graph = outer;

  TF_Buffer *encoded = TF_NewBuffer(), *attribute = TF_NewBuffer();
  TF_FunctionSetAttrValueProto(made, "_noinline", "\x28\x01", 2, status);
  TF_FunctionToFunctionDef(made, encoded, status);
  TF_Function *copy = TF_FunctionImportFunctionDef(encoded->data, encoded->length, status), *listed;
  TF_FunctionGetAttrValueProto(copy, "_noinline", attribute, status);
  TF_GraphCopyFunction(graph, copy, NULL, status);
  TF_GraphCopyFunction(graph, made, NULL, status);
  CHECK();
  TF_GraphCopyFunction(graph, other, NULL, status);
  show_code("another of that name");
  printf("%d, %d", TF_GraphNumFunctions(graph), TF_GraphGetFunctions(graph, &listed, 1, status));
  printf(": %s with %zu\n", TF_FunctionName(listed), attribute->length);
  TF_Output input = floats(SHAPE(2, 2), FLOATS(1, 2, 3, 4)), call = OP("halves", input);
  show("as an op", OUTPUTS(call, (TF_Output){call.oper, 1}));
  printf("first: %d\n", TF_OperationOutputListLength(call.oper, "first", status));
  desc = with_inputs("PartitionedCall", NONE);
  TF_AddInputList(desc, &input, 1);
  TF_SetAttrFuncName(desc, "f", "halves", 6);
  TF_SetAttrTypeList(desc, "Tout", LIST(TF_DataType, TF_FLOAT, TF_FLOAT));
  show("called", OUTPUTS(finish(desc)));
  TF_Function* all[] = {made, other, copy, listed};
  for (int at = 0; at < 4; at++) TF_DeleteFunction(all[at]);
  TF_DeleteBuffer(encoded);
  TF_DeleteBuffer(attribute);
}

static void loops(void) {
  TF_Graph* outer = graph;
  TF_Output x = source("Placeholder", "x", TF_FLOAT, SHAPE(2)), last[2], inner_last[2];
  TF_WhileParams loop = TF_NewWhile(graph, OUTPUTS(integer(0), x), status);
  CHECK();
  graph = loop.cond_graph;
  loop.cond_output = OP("Less", loop.cond_inputs[0], integer(3));
  graph = loop.body_graph;
  loop.body_outputs[0] = OP("Add", loop.body_inputs[0], integer(1));

  TF_WhileParams inner =
      TF_NewWhile(graph, OUTPUTS(loop.body_inputs[0], loop.body_inputs[1]), status);
  graph = inner.cond_graph;
  inner.cond_output = OP("Greater", inner.cond_inputs[0], integer(0));
  graph = inner.body_graph;
  inner.body_outputs[0] = OP("Sub", inner.body_inputs[0], integer(1));
  inner.body_outputs[1] = OP("Mul", inner.body_inputs[1], number(2));
  inner.name = "inner";
  TF_FinishWhile(&inner, status, inner_last);
  CHECK();
  loop.body_outputs[1] = inner_last[1];
  loop.name = "outer";
  TF_FinishWhile(&loop, status, last);
  CHECK();
  graph = outer;
  feed(x, tensor(TF_FLOAT, SHAPE(2), FLOATS(1, -0.5)));
  show("nested", last, 2);
  stop_feeding();

  TF_WhileParams unfinished = TF_NewWhile(graph, &x, 1, status);
  TF_FinishWhile(&unfinished, status, last);
  show_code("no condition");
  TF_WhileParams aborted = TF_NewWhile(graph, &x, 1, status);
  TF_AbortWhile(&aborted);
  TF_NewWhile(graph, &x, 0, status);
  show_code("no variables");
}

static void refused(const char* label, TF_OperationDescription* desc) {
  printf("%s: null %d", label, TF_FinishOperation(desc, status) == NULL);
  show_code("");
}

static void errors(void) {
  TF_Output x = source("Placeholder", "x", TF_FLOAT, SHAPE(2, 3)), one = integer(1);
  refused("no such op", with_inputs("Matmul", NONE));
  refused("too few inputs", START("MatMul", x));
  refused("too many inputs", START("Neg", x, x));
  refused("two types", START("Add", x, one));
  refused("shapes", START("MatMul", x, x));
  refused("no attribute", START("Cast", x));
  refused("no list", START("AddN", x));
  refused("no reference", START("Assign", x, x));
  refused("no such output", START("Neg", (TF_Output){x.oper, 1}));
  refused("a name twice", TF_NewOperation(graph, "NoOp", "x"));
  TF_OperationDescription* desc = START("Cast", x);
  TF_SetAttrInt(desc, "DstT", 3);
  refused("an attribute's type", desc);

  TF_Output rows = OP("Gather", x, integer(1)),
            index = source("Placeholder", "i", TF_INT32, SCALAR);
  TF_Output chosen = OP("Gather", x, index);
  show("not fed", &rows, 1);
  feed(x, tensor(TF_INT32, SHAPE(2, 3), (int32_t[6]){0}));
  show("fed another type", &rows, 1);
  stop_feeding();
  feed(x, tensor(TF_FLOAT, SHAPE(2, 3), FLOATS(1, 2, 3, 4, 5, 6)));
  feed(index, tensor(TF_INT32, SCALAR, (int32_t[]){2}));
  show("out of range", &chosen, 1);
  show("still runs", &rows, 1);
  feed(x, tensor(TF_FLOAT, SHAPE(2, 3), (float[6]){0}));
  show("fed twice", &rows, 1);
  stop_feeding();
  show("nothing", NONE);
  TF_CloseSession(session, status);
  show("closed", &one, 1);
}

int main(void) {
  section("tensors", tensors);
  section("queries", queries);
  section("attributes", attributes);
  section("importing", importing);
  section("functions", functions);
  section("loops", loops);
  section("errors", errors);
  return 0;
}
