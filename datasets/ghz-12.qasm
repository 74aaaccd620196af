OPENQASM 3.0;
include "stdgates.inc";
qubit[12] q;
h q[0];
for int i in [0:10] {
  cx q[i], q[i + 1];
}
