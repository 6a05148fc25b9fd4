; What was simplified in the meaning of Gemm.
; `unsat` shows: (K = K) = true and (N = N) = true and (K <= 0) = false
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(declare-fun n2 () Int)
(assert (>= n2 1))
(assert (<= n2 9223372036854775807))
(assert (not (and (= (= n1 n1) true) (and (= (= n2 n2) true) (= (<= n1 0) false)))))
(check-sat)
