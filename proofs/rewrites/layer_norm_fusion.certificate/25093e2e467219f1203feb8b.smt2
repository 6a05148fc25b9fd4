; What was simplified in the meaning of Mul.
; `unsat` shows: (N = N) = true
(set-logic ALL)
(declare-fun n1 () Int)
(assert (>= n1 1))
(assert (<= n1 9223372036854775807))
(assert (not (= (= n1 n1) true)))
(check-sat)
