; What was simplified in the meaning of MatMul.
; `unsat` shows: (K = K) = true and (K <= 0) = false
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(assert (not (and (= (= n1 n1) true) (= (<= n1 0) false))))
(check-sat)
