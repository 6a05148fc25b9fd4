; What was simplified in the meaning of GlobalAveragePool.
; `unsat` shows: (u0*u1 = 0) = false
(set-logic ALL)
(declare-fun x1 () Int)
(assert (>= x1 1))
(assert (<= x1 9223372036854775807))
(declare-fun x2 () Int)
(assert (>= x2 1))
(assert (<= x2 9223372036854775807))
(assert (not (= (= (to_real (* x1 x2)) 0.0) false)))
(check-sat)
