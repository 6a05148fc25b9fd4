; What was simplified in the meaning of Softmax.
; `unsat` shows: not(u0*u1 = 0)
(set-logic ALL)
(declare-fun x1 () Real)
(assert (> x1 0.0))
(declare-fun x2 () Real)
(assert (> x2 0.0))
(assert (not (not (= (* x1 x2) 0.0))))
(check-sat)
