// What TensorFlow's library cannot do, or leaves to chance.
#include <pthread.h>

#include "expect.h"

static TF_Output gradient(TF_Output y, TF_Output x) {
  TF_Output found;
  TF_AddGradients(graph, &y, 1, &x, 1, NULL, status, &found);
  CHECK();
  return found;
}

// x to the power of 2^steps, or with no end if `steps` is negative.
static TF_Output squared_repeatedly(TF_Output x, int steps, const char* name) {
  TF_Graph* outer = graph;
  TF_Output last[2];
  TF_WhileParams loop = TF_NewWhile(graph, OUTPUTS(number(0), x), status);
  graph = loop.cond_graph;
  loop.cond_output = OP("NotEqual", loop.cond_inputs[0], number(steps));
  graph = loop.body_graph;
  loop.body_outputs[0] = OP("Add", loop.body_inputs[0], number(1));
  loop.body_outputs[1] = OP("Square", loop.body_inputs[1]);
  loop.name = name;
  TF_FinishWhile(&loop, status, last);
  CHECK();
  graph = outer;
  return last[1];
}

static void gradients_through_control_flow(void) {
  TF_Output x = source("Placeholder", "x", TF_FLOAT, SCALAR);
  TF_Output slope = gradient(OP("Neg", squared_repeatedly(x, 2, "fourth")), x);
  TF_Output other = gradient(squared_repeatedly(x, 3, "eighth"), x);
  TF_Output curvature = gradient(gradient(OP("Mul", x, OP("Square", x)), x), x);
  // As in tf.cond, a constant is put in a branch by a switch of its own.
  TF_Output is_positive = OP("Greater", x, number(0));
  TF_Output paths = OP("Switch", x, OP("Identity", is_positive));
  TF_OperationDescription* waiting = START("Identity", number(-1));
  TF_AddControlInput(waiting, OP("Identity", OP("Switch", is_positive, is_positive)).oper);
  TF_Output negated = OP("Mul", paths, finish(waiting));
  TF_OperationDescription* desc = with_inputs("Merge", NONE);
  TF_AddInputList(desc, OUTPUTS(negated, OP("Square", (TF_Output){paths.oper, 1})));
  TF_Output branch = gradient(OP("Mul", finish(desc), number(10)), x);
  feed(x, tensor(TF_FLOAT, SCALAR, FLOATS(2)));
  REQUIRE(value_of(slope) == -32 && value_of(other) == 1024 && value_of(branch) == 40);
  REQUIRE(value_of(curvature) == 12);
  stop_feeding();
  feed(x, tensor(TF_FLOAT, SCALAR, FLOATS(-2)));
  REQUIRE(value_of(branch) == -10);
  stop_feeding();
}

static void a_gradient_uses_the_same_sample(void) {
  TF_Output x = floats(SHAPE(2), FLOATS(1, 2));
  TF_OperationDescription* desc = START("RandomUniform", OP("Shape", x));
  TF_SetAttrType(desc, "dtype", TF_FLOAT);
  TF_Output noise = finish(desc);
  REQUIRE(value_of(OP("Sub", gradient(OP("Mul", x, noise), x), noise)) == 0);
}

// The sum of what a batch norm gives in training is that of its offsets.
static void a_batch_norm_with_no_statistics(void) {
  TF_Output x = floats(SHAPE(3, 1, 1, 2), FLOATS(1, 2, 3, 5, 8, 13)), none = floats(SHAPE(0), NULL);
  TF_Output offset = floats(SHAPE(2), FLOATS(0, 1));
  TF_Output y = OP("FusedBatchNormV3", x, floats(SHAPE(2), FLOATS(2, 3)), offset, none, none);
  REQUIRE(value_of(gradient(y, offset)) == 3);
}

// TensorFlow 1 initialises one variable from another in this way.
static void a_branch_asks_for_a_value(void) {
  TF_Output handle = source("VarHandleOp", "v", TF_FLOAT, SCALAR);
  TF_Output has_value = OP("VarIsInitializedOp", handle);
  TF_Output read = read_variable((TF_Output){OP("Switch", handle, has_value).oper, 1});
  TF_OperationDescription* desc = with_inputs("Merge", NONE);
  TF_AddInputList(desc, OUTPUTS(OP("Switch", number(7), has_value), read));
  TF_Output either = finish(desc);
  REQUIRE(value_of(either) == 7);
  run_for_effect(OP("AssignVariableOp", handle, number(8)));
  REQUIRE(value_of(either) == 8);
}

// Raising a weight by a share of its gradient raises the probability that it is taken of.
static void fine_tuning_a_saved_model(void) {
  close_all();
  load("examples/digits/saved_model", "serve");
  TF_Output bias = named("sequential/dense/bias", 0);
  TF_Output first =
      OP("Gather", OP("Gather", named("StatefulPartitionedCall", 1), integer(0)), integer(0));
  TF_Output step = OP("AssignAddVariableOp", bias, gradient(OP("Log", first), bias));
  feed(named("serving_default_image", 0), tensor(TF_FLOAT, SHAPE(1, 28, 28, 1), (float[784]){0}));
  REQUIRE(value_of(first) < 0.5);
  for (int count = 0; count < 20; count++) run_for_effect(step);
  REQUIRE(value_of(first) > 0.9);
  stop_feeding();
}

// Each update reads the other variable, and nothing orders them.
static void a_step_reads_before_it_writes(void) {
  TF_Output a = source("VariableV2", "a", TF_FLOAT, SCALAR),
            b = source("VariableV2", "b", TF_FLOAT, SCALAR);
  run_for_effect(group(OUTPUTS(OP("Assign", a, number(2)), OP("Assign", b, number(3)))));
  TF_Output product = OP("Mul", a, b);
  run_for_effect(group(
      OUTPUTS(OP("AssignSub", a, gradient(product, a)), OP("AssignSub", b, gradient(product, b)))));
  REQUIRE(value_of(a) == -1 && value_of(b) == 1);
}

static TF_Output counter, increment;

static void* count_up(void* unused) {
  const TF_Operation* targets[] = {increment.oper};
  for (int count = 1; count <= 200; count++) {
    TF_Tensor* seen;
    TF_SessionRun(session, NULL, NULL, NULL, 0, NULL, NULL, 0, targets, 1, NULL, NULL);
    TF_SessionRun(session, NULL, NULL, NULL, 0, &counter, &seen, 1, NULL, 0, NULL, NULL);
    REQUIRE(*(float*)TF_TensorData(seen) >= count);
    TF_DeleteTensor(seen);
  }
  return unused;
}

static void threads_share_a_session(void) {
  TF_Output handle = source("VarHandleOp", "counter", TF_FLOAT, SCALAR);
  run_for_effect(OP("AssignVariableOp", handle, number(0)));
  counter = read_variable(handle);
  increment = OP("AssignAddVariableOp", handle, number(1));
  pthread_t threads[4];
  for (int at = 0; at < 4; at++) pthread_create(&threads[at], NULL, count_up, NULL);
  for (int at = 0; at < 80; at++) REQUIRE(value_of(OP("Neg", number(at))) == -at);
  for (int at = 0; at < 4; at++) pthread_join(threads[at], NULL);
  REQUIRE(value_of(counter) == 800);
}

static void a_run_ends_at_its_deadline(void) {
  TF_Output x = source("Placeholder", "x", TF_FLOAT, SCALAR),
            endless = squared_repeatedly(x, -1, "endless");
  TF_Buffer* twenty_ms = TF_NewBufferFromString("\x10\x14", 2);
  TF_Tensor* value;
  feed(x, tensor(TF_FLOAT, SCALAR, FLOATS(1)));
  FAILS(TF_DEADLINE_EXCEEDED, "",
        TF_SessionRun(session, twenty_ms, fed, fed_values, 1, &endless, &value, 1, NULL, 0, NULL,
                      status));
  stop_feeding();
  TF_DeleteBuffer(twenty_ms);
}

static void only_own_graphs_touch_files(void) {
  TF_Output path = constant(strings(0, LIST(const char*, "LICENSE")));
  TF_OperationDescription* desc = TF_NewOperation(graph, "ReadFile", "read");
  TF_AddInput(desc, path);
  run_for_effect(finish(desc));
  CHECK();
  TF_Output empty = constant(strings(1, LIST(const char*, "")));
  desc = TF_NewOperation(graph, "RestoreV2", "restore");
  for (int at = 0; at < 3; at++) TF_AddInput(desc, at ? empty : path);
  TF_SetAttrTypeList(desc, "dtypes", LIST(TF_DataType, TF_FLOAT));
  finish(desc);

  TF_Buffer* encoded = TF_NewBuffer();
  TF_ImportGraphDefOptions* options = TF_NewImportGraphDefOptions();
  TF_ImportGraphDefOptionsSetPrefix(options, "foreign");
  TF_GraphToGraphDef(graph, encoded, status);
  TF_GraphImportGraphDef(graph, encoded, options, status);
  FAILS(TF_UNIMPLEMENTED, "TENFOLD_ALLOW_FILES", run_for_effect(named("foreign/read", 0)));
  FAILS(TF_UNIMPLEMENTED, "TENFOLD_ALLOW_FILES", run_for_effect(named("foreign/restore", 0)));
  TF_DeleteImportGraphDefOptions(options);
  TF_DeleteBuffer(encoded);
}

static void what_is_left_out_says_so(void) {
  FAILS(TF_UNIMPLEMENTED, "TFE_NewContext",
        REQUIRE(!TFE_NewContext(TFE_NewContextOptions(), status)));
  FAILS(TF_UNIMPLEMENTED, "TF_LoadLibrary", TF_LoadLibrary("ops.so", status));
  TF_OperationDescription* desc = with_inputs("FIFOQueueV2", NONE);
  TF_SetAttrTypeList(desc, "component_types", LIST(TF_DataType, TF_FLOAT));
  TF_Output queue = finish(desc), one = number(1);
  FAILS(TF_UNIMPLEMENTED, "FIFOQueueV2", run_for_effect(OP("QueueSizeV2", queue)));
  FAILS(TF_UNIMPLEMENTED, "cannot be fetched", show("", &queue, 1));
  TF_AddOperationControlInput(graph, one.oper, queue.oper);
  FAILS(TF_UNIMPLEMENTED, "TF_AddOperationControlInput", run_for_effect(one));
}

int main(void) {
  section("control flow", gradients_through_control_flow);
  section("samples", a_gradient_uses_the_same_sample);
  section("batch norm", a_batch_norm_with_no_statistics);
  section("asking", a_branch_asks_for_a_value);
  section("fine-tuning", fine_tuning_a_saved_model);
  section("order", a_step_reads_before_it_writes);
  section("threads", threads_share_a_session);
  section("deadline", a_run_ends_at_its_deadline);
  section("files", only_own_graphs_touch_files);
  section("left out", what_is_left_out_says_so);
  return 0;
}
