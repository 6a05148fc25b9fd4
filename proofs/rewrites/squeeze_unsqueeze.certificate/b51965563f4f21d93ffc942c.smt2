; What was simplified in the meaning of Unsqueeze.
; `unsat` shows: (u0*u1 = u0*u1) = true
(set-logic ALL)
(declare-fun x1 () Int)
(assert (>= x1 1))
(assert (<= x1 9223372036854775807))
(declare-fun x2 () Int)
(assert (>= x2 1))
(assert (<= x2 9223372036854775807))
(define-fun t1 () Int (* x1 x2))
(assert (not (= (= t1 t1) true)))
(check-sat)
