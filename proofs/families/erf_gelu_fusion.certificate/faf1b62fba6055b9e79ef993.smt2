; What was simplified in the meaning of Div.
; `unsat` shows: (root = 0) = false
(set-logic ALL)
(declare-fun x1 () Real)
(assert (> x1 0.0))
(assert (not (= (= x1 0.0) false)))
(check-sat)
