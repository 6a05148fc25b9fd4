; What was simplified in the meaning of RMSNormalization.
; `unsat` shows: (0 <= u0*u1 + u2) = true
(set-logic ALL)
(declare-fun x1 () Real)
(assert (>= x1 0.0))
(declare-fun x2 () Real)
(assert (> x2 0.0))
(declare-fun x3 () Real)
(assert (> x3 0.0))
(assert (not (= (<= 0.0 (+ (* x1 x2) x3)) true)))
(check-sat)
