; What was simplified in the meaning of Pow.
; `unsat` shows: 0 <= u0*u0
(set-logic ALL)
(declare-fun x1 () Real)
(assert (not (<= 0.0 (* x1 x1))))
(check-sat)
