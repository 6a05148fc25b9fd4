; What was simplified in the meaning of AveragePool.
; `unsat` shows: (1 <= 4*u0 + 2*u0*u1 + u0*u1*u2 + 2*u0*u2) = true
(set-logic ALL)
(declare-fun x1 () Int)
(assert (>= x1 1))
(assert (<= x1 9223372036854775807))
(declare-fun x2 () Int)
(assert (>= x2 1))
(assert (<= x2 9223372036854775807))
(declare-fun x3 () Int)
(assert (>= x3 1))
(assert (<= x3 9223372036854775807))
(assert (not (= (<= 1 (+ (* 4 x1) (* 2 x1 x2) (* x1 x2 x3) (* 2 x1 x3))) true)))
(check-sat)
